"""What a sparse network takes from the unbounded model, its teacher."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.candidate import Candidate, Result
from sklearn_gtnn.methods.growth import Growth
from sklearn_gtnn.methods.mixed_points import FEW_ROWS, mixed_points
from sklearn_gtnn.methods.sparse.examples import Examples
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.links import LINKS, Link
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.preprocessing.target_scaling import fit_output_scaler
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.settings.sparse import FUNCTION, TABLE
from sklearn_gtnn.training.losses import LOSSES

_MOST_ROWS = 32_000
# Rows count as exact below this median held-out error, in deviations of the target.
_EXACT_ERROR = 0.005
# A few light points far from a table's rows keep a network from running wild at an odd row.
_REMOTE_SHARE, _REMOTE_WEIGHT = 0.1, 0.1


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
        self.plan, self.network, self.job = self.result.plan, self.result.net.module_, candidate.job
        self.solver, self.held_out = candidate.run.solver, candidate.held_out()
        #: Whether its rows are many and nearly exact, and so better examples than its predictions.
        self.has_exact_rows = self._has_exact_rows()
        #: A grown network of the same inputs and scale, which a student may start from.
        self.grown: Network | None = None
        if isinstance(solver := self.solver, Growth):
            # A student of exact rows is judged on rows that it must never have seen.
            self.grown = solver.unpolished if self.has_exact_rows else self.network
        self.how = TABLE if self.plan.settings.resolved["preset"] == "table" else FUNCTION
        if len(self.plan.samples) > FEW_ROWS and not self.has_exact_rows:
            self.how = replace(self.how, points=TABLE.points, is_local=True, rows=TABLE.rows)

    def lesson(self, rng: np.random.Generator, is_plain: bool = False) -> Lesson:
        """`is_plain` is for the target itself, where the teacher chose its logarithm."""
        plan, shifts = self.plan, torch.zeros_like(self.held_out.outputs)
        scaled = _on_plain_scale(plan) if is_plain else plan
        if self.has_exact_rows:  # of which the held-out ones stay unseen
            rows = self.solver.split.train.thinned(_MOST_ROWS)
            x, z, weight = (part.cpu().double() for part in (rows.x, rows.y, rows.weight[0]))
        else:
            x, weight = self._points(rng)
            z = self._outputs(x)
            if self.held_out and self.job.validation is None:
                left_out = self.held_out.inflated(self.network)
                taught = self._outputs(self.held_out.rows.x)
                shifts = _rescaled(left_out, plan, scaled) - _rescaled(taught, plan, scaled)
        weight = weight * _importance(self.result, z)
        examples = Examples(x, _rescaled(z, plan, scaled), weight / weight.mean())
        return Lesson(scaled, examples, shifts)

    def _has_exact_rows(self) -> bool:
        solver = self.solver
        if not solver.grows or solver.options.forecasts or not self.held_out:
            return False
        if len(self.plan.samples) <= FEW_ROWS:
            return False
        # The median, since a sharp function has a few large errors without any noise.
        error = (self.held_out.outputs - self.held_out.rows.y).abs().median()
        return bool(error < _EXACT_ERROR)

    def _points(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The rows and some new points, with their weights."""
        samples = self.plan.samples.thinned(_MOST_ROWS)
        rows, how = self.plan.preprocessor.rows(samples, 1, torch.float64, "cpu"), self.how
        columns = self.plan.preprocessor.sources
        categories = self.plan.preprocessor.encoder.schema.columns("category")
        x, weights = [rows.x], [rows.weight[0]]
        n_remote = how.is_local * round(_REMOTE_SHARE * max(len(rows), how.points))
        kinds = [(how.points - len(rows), how.is_local, 1.0), (n_remote, False, _REMOTE_WEIGHT)]
        for count, is_local, factor in kinds:
            if count > 0:
                points, first = mixed_points(rows.x, columns, categories, count, is_local, rng)
                x.append(points.clamp(rows.x.amin(0), rows.x.amax(0)))
                weights.append(factor * rows.weight[0, first])
        return torch.cat(x), torch.cat(weights)

    @torch.no_grad()
    def _outputs(self, x: Tensor) -> Tensor:
        parts = x.to(self.network.any_weight).split(self.network.chunk_rows)
        z = torch.cat([self.network(part) for part in parts]).cpu().double()
        return self.plan.preprocessor.outputs.bound(z)


def _importance(result: Result, z: Tensor) -> Tensor:
    """The loss's curvature at the teacher's outputs: a Poisson error counts more at a high rate."""
    loss = result.plan.settings.loss.of(result.plan.preprocessor.outputs, z)
    return loss.linearized(z, z)[1]


def _on_plain_scale(plan: Plan) -> Plan:
    resolved = plan.settings.resolved
    transform = next(iter(LOSSES[resolved["loss"]].stand_ins), None)
    scaling = replace(plan.settings.scaling, link=LINKS[transform or Link.name])
    settings = replace(
        plan.settings,
        scaling=scaling,
        recenters=False,
        chose_logarithm=False,
        resolved=resolved | {"target_transform": transform},
    )
    outputs = fit_output_scaler(plan.samples, scaling)
    return replace(
        plan, settings=settings, preprocessor=replace(plan.preprocessor, outputs=outputs)
    )


def _rescaled(z: Tensor, own: Plan, other: Plan) -> Tensor:
    scaler: OutputScaler = own.preprocessor.outputs
    return z if other is own else other.preprocessor.outputs.standardize(scaler.unscaled(z))
