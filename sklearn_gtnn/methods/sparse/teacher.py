"""What a sparse network takes from the unbounded model, its teacher."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.candidate import Candidate, Result
from sklearn_gtnn.methods.sparse.examples import Examples, mixed_points
from sklearn_gtnn.nn.links import Link
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.preprocessing.target_scaling import fit_output_scaler
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.settings.sparse import Pruning

_MOST_ROWS = 32_000


@dataclass(frozen=True)
class Lesson:
    """The examples for one scale of the target, and what they reveal of the held-out rows."""

    plan: Plan
    examples: Examples
    #: (held-out rows, outputs): the teacher's outputs when it hadn't seen the row, less those that
    #: it teaches. Adding them to a student's takes out what it may have learned of those rows.
    shifts: Tensor


class Teacher:
    """A candidate that has trained to its end. Its tensors are on the CPU, in float64."""

    def __init__(self, candidate: Candidate) -> None:
        self.result: Result = candidate.result()
        self.plan, self.network, self.job = candidate.plan, self.result.net.module_, candidate.job
        self.optimism = max(candidate.optimism, 1)
        outputs = candidate.held_out_outputs()
        #: Among the user's validation rows if there are any, and else among the training rows.
        self.is_held = ~outputs[:, 0].isnan().numpy()
        self.held_out, self._left_out = (
            candidate.validation_samples.take(self.is_held),
            outputs[self.is_held],
        )

    def lesson(self, how: Pruning, rng: np.random.Generator, is_plain: bool = False) -> Lesson:
        """`is_plain` is for the target itself, where the teacher chose its logarithm."""
        plan, solver, samples = self.plan, self.result.solver, self.plan.samples
        scaled = _on_plain_scale(plan) if is_plain else plan
        held = (
            plan.preprocessor.rows(self.held_out, 1, torch.float64, "cpu")
            if len(self.held_out)
            else None
        )
        shifts = torch.zeros_like(self._left_out)
        # Many rows of little noise are better examples than a teacher's errors.
        if solver.grows and len(samples) >= how.points and not solver.options.forecasts:
            rows = solver.split.train.thinned(_MOST_ROWS)
            x, z, weight = (part.cpu().double() for part in (rows.x, rows.y, rows.weight[0]))
            y = _rescaled(z, plan, scaled)
            examples = Examples(x, y, (weight / weight.mean()).expand_as(y))
            return Lesson(scaled, examples, shifts)
        x, weight = self._points(how, rng)
        z = self._outputs(x)
        importance = weight * _importance(self.result, z)
        examples = Examples(x, _rescaled(z, plan, scaled), importance / importance.mean())
        if held is None or self.job.validation is not None:
            return Lesson(scaled, examples, shifts)
        shifts = _rescaled(self._left_out, plan, scaled) - _rescaled(
            self._outputs(held.x), plan, scaled
        )
        return Lesson(scaled, examples, shifts * self.optimism**0.5)

    def _points(self, how: Pruning, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The rows, and new points if they are few; with their weights."""
        preprocessor = self.plan.preprocessor
        rows = preprocessor.rows(self.plan.samples.thinned(_MOST_ROWS), 1, torch.float64, "cpu")
        if (count := how.points - len(rows)) <= 0:
            return rows.x, rows.weight[0]
        categories = preprocessor.encoder.schema.columns("category")
        points, first = mixed_points(
            rows.x, preprocessor.sources, categories, count, how.is_local, rng
        )
        return torch.cat([rows.x, points]), torch.cat([rows.weight[0], rows.weight[0, first]])

    @torch.no_grad()
    def _outputs(self, x: Tensor) -> Tensor:
        parts = x.to(self.network.any_weight).split(self.network.chunk_rows)
        z = torch.cat([self.network(part) for part in parts]).cpu().double()
        return self.plan.preprocessor.outputs.bound(z)


def _importance(result: Result, z: Tensor) -> Tensor:
    """The loss's curvature at the teacher's outputs: a Poisson error counts more at a high rate."""
    loss = result.solver.loss.of(result.plan.preprocessor.outputs, z)
    return loss.linearized(z, z)[1]


def _on_plain_scale(plan: Plan) -> Plan:
    scaling, resolved = replace(plan.settings.scaling, link=Link), plan.settings.resolved
    settings = replace(
        plan.settings,
        scaling=scaling,
        recenters=False,
        chose_logarithm=False,
        resolved=resolved | {"target_transform": None},
    )
    outputs = fit_output_scaler(plan.samples, scaling)
    return replace(
        plan, settings=settings, preprocessor=replace(plan.preprocessor, outputs=outputs)
    )


def _rescaled(z: Tensor, own: Plan, other: Plan) -> Tensor:
    scaler: OutputScaler = own.preprocessor.outputs
    return z if other is own else other.preprocessor.outputs.standardize(scaler.unscaled(z))
