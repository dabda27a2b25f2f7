"""One way of fitting the data, in training."""

import copy
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.ensemble import new_network
from sklearn_gtnn.methods.growth import Growth
from sklearn_gtnn.methods.neighbors.correction import Correction, corrections, fit_correction
from sklearn_gtnn.methods.projection import Projection
from sklearn_gtnn.methods.random_features.fitting import SCALE_ROWS
from sklearn_gtnn.methods.random_features.solver import RandomFeatures
from sklearn_gtnn.methods.search import NetworkSearch
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.links import Log
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import Encoder, encode
from sklearn_gtnn.preprocessing.hold_out import draw_positions, held_out_rows, hold_out
from sklearn_gtnn.preprocessing.recentering import tempered, within_evidence
from sklearn_gtnn.preprocessing.repeats import replicate_codes
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import moments
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.training.losses import LOSSES
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows, Split
from sklearn_gtnn.training.run import Run
from sklearn_gtnn.training.solvers import RandomSearch, Search, Solver
from sklearn_gtnn.training.threads import threads_for

_SEARCHES: dict[type[Solver], type[Solver]] = {Search: Growth, RandomSearch: RandomFeatures}
# So many leave-one-out errors are enough to compare by.
_LEFT_OUT_ROWS = 2000
# Beyond so many rows, predicting them all with a wide layer would cost as much as fitting it.
_MOST_LEFT_OUT = 20_000
# In the logarithm of the evidence. A transform that only ties has worse errors far from the rows.
_TRANSFORM_COST = 2


@dataclass(frozen=True)
class Job:
    """What all candidates of one fit share."""

    data: Data
    validation: Data | None
    #: Of the model that the fit goes on from or replaces, if there is one.
    record: Record
    clock: Clock

    @property
    def extremes(self) -> np.ndarray:
        """The least and the greatest target, with those for validation."""
        targets = [part.y for part in (self.data, self.validation) if part]
        return np.array([min(map(np.min, targets)), max(map(np.max, targets))])

    @property
    def is_positive(self) -> bool:
        return bool(self.extremes[0] > 0)

    def rng(self) -> np.random.Generator:
        """For the encoder."""
        return np.random.default_rng([self.record.seed, 0])


@dataclass(frozen=True)
class LeftOut:
    """A network's outputs for some of its plan's samples, each from a fit that never learned it."""

    #: In rising order.
    index: np.ndarray
    outputs: Tensor
    #: The std expected of each error, if the method knows it.
    deviations: Tensor | None = None


@dataclass(frozen=True)
class Result:
    """What every method returns."""

    plan: Plan
    net: GTNNNet
    #: It has the held-out errors and, for random features, the posterior.
    solver: Solver
    #: What training needs to go on later.
    state: dict[str, Any]
    #: Of the rows, if the held-out ones stay unseen.
    positions: np.ndarray | None
    left_out: LeftOut | None
    #: The network's neighbours, once it has been calibrated without them.
    correction: Correction | None = None


@dataclass(eq=False)
class Candidate:
    """Nothing is built until it first trains."""

    plan: Plan
    job: Job

    def advance(self, share: float, turn: Clock) -> None:
        """Train until this share of the method's work is done, or the turn is over."""
        with threads_of(self.plan):
            self.run.advance(share, turn)

    def result(self) -> Result:
        """Train to the end."""
        with threads_of(self.plan):
            state = self.run.finish()
        plan, run, positions = self.plan, self.run, self._split[1]
        # Once only, or each warm start would shrink the scale further.
        if (loss := plan.settings.loss).is_tempered and plan.start is None:
            held = self.validation_samples, self.held_out_outputs()
            shrunk = tempered(plan.preprocessor, loss, *held)
            plan = replace(plan, preprocessor=within_evidence(shrunk, plan.samples))
            run.solver.loss = loss.of(plan.preprocessor.outputs, run.solver.split.train.y)
        return Result(
            plan, run.net, run.solver, state, positions, self._left_out(), self._correction
        )

    @torch.no_grad()
    def held_out_outputs(self) -> Tensor:
        """For each of the `validation_samples`, from a fit that left it out; else NaN."""
        solver = self.run.solver
        with threads_of(self.plan), nullcontext() if self.run.is_done else solver.current_best():
            if self.job.validation is not None:
                return finite_outputs(self._validation_outputs()[0][0])
            return self._unfitted_outputs(_LEFT_OUT_ROWS, is_widened=False)[0]

    def held_out_losses(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss where it was held out, and its weight, which is 0 where it wasn't."""
        outputs, samples = self.held_out_outputs(), self.validation_samples
        losses, is_held = np.zeros(len(samples)), ~outputs[:, 0].isnan().numpy()
        losses[is_held] = self._row_losses(outputs[is_held], torch.from_numpy(samples.y[is_held]))
        return losses, samples.weight * is_held

    @cached_property
    def validation_samples(self) -> Samples:
        """The user's validation rows, or else all rows."""
        if (given := self.job.validation) is None:
            return self.plan.samples
        return self.plan.settings.scaling.targets(encode(self.plan.preprocessor.encoder, given))

    @property
    def optimism(self) -> float:
        """The factor by which its held-out loss is likely to understate its loss on new rows."""
        return self.run.solver.optimism()

    @property
    def neighbors_share(self) -> float:
        """The share of the network's own held-out loss that its neighbours leave."""
        return self._correction.share if self.run.is_done and self._correction else 1.0

    @property
    def surprise(self) -> float | None:
        """For each row, the negative logarithm of the evidence, in the target's own units.

        None unless it has random features of one output, fitted to every value and nothing else.
        """
        solver = self.run.solver
        if not isinstance(solver, RandomFeatures) or solver.rows.y.shape[1] > 1:
            return None
        best, scaler = solver.fit.members[0], self.plan.preprocessor.outputs
        if solver.rows.gradient is not None or len(solver.rows) > SCALE_ROWS or self.job.validation:
            return None
        slopes = scaler.slopes_at(scaler.unscaled(solver.rows.y.cpu()))
        penalty = _TRANSFORM_COST * scaler.link.transforms_targets
        return (best.cost + penalty) / len(slopes) + float(slopes.log().mean())

    @cached_property
    def run(self) -> Run:
        with threads_of(self.plan):
            return self._begin()

    @cached_property
    def _correction(self) -> Correction | None:
        """For a run that is done."""
        with threads_of(self.plan):
            return fit_correction(self.plan, self.run.solver, self.job.data)

    def _validation_outputs(self) -> tuple[Tensor, Rows]:
        outputs, rows = self.run.solver.validation_outputs()
        correction = self._correction if self.run.is_done else None
        return outputs + correction.shifts if correction else outputs, rows

    @torch.no_grad()
    def _left_out(self) -> LeftOut | None:
        solver = self.run.solver
        if self._split[0].held_out is None and not isinstance(solver, RandomFeatures):
            return None
        with threads_of(self.plan):
            outputs, fitted = self._unfitted_outputs(_MOST_LEFT_OUT, is_widened=True)
        index, deviations = (~outputs[:, 0].isnan()).nonzero()[:, 0], None
        if isinstance(solver, RandomFeatures) and len((fit := solver.fit).errors) == len(fitted):
            deviations = torch.full_like(outputs, torch.nan)
            deviations[fitted] = fit.deviations
            deviations = deviations[index]
        return LeftOut(index.numpy(), outputs[index], deviations)

    def _unfitted_outputs(self, most_left_out: int, is_widened: bool) -> tuple[Tensor, Tensor]:
        """For each of the plan's samples, or NaN. And the samples that were left out in turn.

        `is_widened` allows for growth's `optimism`, which a comparison applies to the loss instead.
        """
        solver, split = self.run.solver, self._split[0]
        found = torch.full(self.plan.samples.y.shape, torch.nan, dtype=torch.float64)
        if split.held_out is not None:
            outputs, rows = self._validation_outputs()
            if is_widened and isinstance(solver, Growth):
                outputs = rows.y + (outputs - rows.y) * solver.widening()
            weight = rows.weight if solver.unseen_weight is None else solver.unseen_weight
            is_held = weight[..., 0] > 0
            found[split.held_out[is_held].cpu()] = finite_outputs(outputs[is_held])
        if not isinstance(solver, RandomFeatures):
            return found, torch.arange(0)
        fitted = torch.arange(len(found))[found[:, 0].isnan() | bool(split.whole)]
        some = slice(None, None, -(-len(solver.rows) // most_left_out))
        found[fitted[some]] = finite_outputs(solver.left_out(some)[0][0])
        return found, fitted

    def _begin(self) -> Run:
        plan, record, clock = self.plan, self.job.record, self.job.clock
        settings, split = plan.settings, self._split[0]
        loss = settings.loss.of(plan.preprocessor.outputs, split.train.y)
        rng = np.random.default_rng([record.seed, 2, len(record.loss_curve)])
        solver_class = _SEARCHES.get(settings.solver, settings.solver)
        solver = solver_class(settings.training, split, loss, clock, rng)
        # Random features solve for their weights anew, and a stream doesn't note all of its rows.
        if split.is_fresh is not None and solver_class is not RandomFeatures:
            solver.is_unseen = split.is_fresh & (plan.start is None or not record.n_streamed)
        scaler = plan.preprocessor.outputs
        if isinstance(solver, RandomFeatures) and isinstance(scaler.link, Log):
            solver.log_unit = float(scaler.scale[0]) * (len(scaler.scale) == 1)
        if isinstance(solver, NetworkSearch) and (shape := settings.projected_shape):
            categories = plan.preprocessor.encoder.schema.columns("category")
            solver.projection = Projection(shape, plan.preprocessor.sources, categories)
        network: Network | None = None
        if plan.start is not None:
            network = copy.deepcopy(plan.start)
            network.neighbors = None
            network = network.requires_grad_().cpu().to(settings.dtype).to(settings.device)
        elif not solver.grows:
            network = new_network(settings.training, split.train, loss, clock, rng)
        same_solver = record.resolved.get("solver") == settings.resolved["solver"]
        state = record.training_state if same_solver else {}
        return Run(solver, network, plan.start is None, plan.preprocessor.outputs, state)

    @cached_property
    def _split(self) -> tuple[Split, np.ndarray | None]:
        """The split, and the rows' positions if the held-out ones will stay unseen."""
        settings, preprocessor, samples = (
            self.plan.settings,
            self.plan.preprocessor,
            self.plan.samples,
        )
        n_members, record = settings.training.shapes[0].n_members, self.job.record
        groups = samples.groups
        if settings.solver is RandomSearch:  # whose members all learn from the same rows
            n_members, groups = (
                1,
                settings_of(samples, preprocessor.encoder) if groups is None else groups,
            )
        place = n_members, settings.dtype, settings.device
        rows = preprocessor.rows(replace(samples, groups=groups), *place)
        if (start := self.plan.start) and start.neighbors and settings.training.streaming:
            rows = replace(rows, y=rows.y - corrections(start, rows.x))
        if self.job.validation is not None:
            given = preprocessor.rows(self.validation_samples, *place)
            return Split(rows, replace(given, team=n_members)), None
        if not settings.held_out_fraction:
            return Split(rows), None
        rng = np.random.default_rng([record.seed, 1])
        positions, is_fresh = draw_positions(samples, record.seen, rng)
        n_teams, fraction = n_members // settings.team, settings.held_out_fraction
        before = record.resolved.get("validation_fraction", fraction)
        if record.seen.team != settings.team or fraction > before:
            # Members would now hold out rows that they have trained on.
            is_fresh &= draw_positions(samples, record.seen.all_trained(), rng)[1]
        split = hold_out(rows, held_out_rows(samples, positions, n_teams, fraction), is_fresh)
        if settings.reclaims_validation:
            return replace(split, whole=rows), None
        return split, np.where(is_fresh, positions, np.nan)

    def _row_losses(self, outputs: Tensor, y: Tensor) -> np.ndarray:
        """With each output in deviations of its target."""
        settings, scaler = self.plan.settings, self.plan.preprocessor.outputs
        samples, asked = self.plan.samples, LOSSES[settings.resolved["loss"]]
        # Rivals on other scales, or with another loss, must be judged by one measure.
        if settings.chose_logarithm or asked.may_be_exact(samples.y):
            spread = torch.from_numpy(moments(samples.y, samples.weight)[1]).clamp(min=1e-300)
            return ((scaler(outputs) - y) / spread).square().sum(-1).nan_to_num(torch.inf).numpy()
        # A loss is a weighted sum, so its gradient by the weights is each row's loss.
        with torch.enable_grad():
            weight = y.new_ones(1, len(y), 1, requires_grad=True)
            loss = settings.loss.of(scaler, y)
            rows = Rows(y, scaler.scaled_targets(y), weight)
            (losses,) = torch.autograd.grad(loss.measure(outputs[None], rows)[0].sum(), weight)
        return losses[0, :, 0].nan_to_num(torch.inf).numpy()


def settings_of(samples: Samples, encoder: Encoder) -> np.ndarray | None:
    """A code for each row's inputs, if most rows are replicates.

    A row whose replicate was trained on says nothing about the points between the settings. So
    whole settings are then left out.
    """
    settings = replicate_codes(samples.x)
    return settings if encoder.n_continuous and 1 < settings.max() + 1 <= len(samples) / 2 else None


def finite_outputs(outputs: Tensor) -> Tensor:
    """An overflow counts as a huge output, since NaN marks a row that wasn't held out."""
    return outputs.cpu().double().nan_to_num(1e30, 1e30, -1e30)


def threads_of(plan: Plan) -> AbstractContextManager:
    settings, n_rows = plan.settings, len(plan.samples)
    has_own = settings.solver.has_own_threads(settings.training, n_rows, settings.device)
    return threads_for(n_rows, settings.training.shapes[0].n_params, has_own)
