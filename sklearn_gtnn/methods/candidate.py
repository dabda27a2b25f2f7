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
from sklearn_gtnn.methods.predictions import Predictions, finite_outputs
from sklearn_gtnn.methods.projection import Projection
from sklearn_gtnn.methods.random_features.average import Fit
from sklearn_gtnn.methods.random_features.fitting import SCALE_ROWS
from sklearn_gtnn.methods.random_features.solver import RandomFeatures
from sklearn_gtnn.methods.search import NetworkSearch
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.links import Log
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import encode
from sklearn_gtnn.preprocessing.hold_out import Folds, hold_out, positions_of
from sklearn_gtnn.preprocessing.recentering import tempered, within_evidence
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
class Result:
    """What every method returns."""

    plan: Plan
    net: GTNNNet
    #: What training needs to go on later.
    state: dict[str, Any]
    #: Empty if the network has learned every row.
    held_out: Predictions
    #: Whether those are training rows, and not the user's validation rows.
    has_own_rows: bool
    #: None unless the held-out rows stay unseen.
    folds: Folds | None = None
    #: Of random features, which have a posterior.
    features: Fit | None = None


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
        plan, run, (split, folds) = self.plan, self.run, self._split
        network, solver = run.net.module_, run.solver
        features = solver.fit if isinstance(solver, RandomFeatures) else None
        has_own_rows = bool(features) or self.job.validation is None
        held = self._held_out(has_own_rows, _MOST_LEFT_OUT)
        # Once only, or each warm start would shrink the scale further.
        if (loss := plan.settings.loss).is_tempered and plan.start is None:
            shrunk = tempered(plan.preprocessor, loss, held.samples, held.outputs)
            plan = replace(plan, preprocessor=within_evidence(shrunk, plan.samples))
        if self._correction:
            network.neighbors = self._correction.module
        elif plan.start and plan.settings.training.streaming:  # A stream keeps its neighbours.
            network.neighbors = copy.deepcopy(plan.start).to(network.any_weight).neighbors
        folds = folds if split.is_unseen and not split.whole else None
        return Result(plan, run.net, state, replace(held, plan=plan), has_own_rows, folds, features)

    def held_out(self) -> Predictions:
        """For a comparison, which uses the user's validation rows if there are any."""
        with nullcontext() if self.run.is_done else self.run.solver.current_best():
            return self._held_out(self.job.validation is None, _LEFT_OUT_ROWS)

    def row_losses(self, held: Predictions) -> np.ndarray:
        """The loss and the weight of each of the `validation_samples`; 0 unless it was held out."""
        found = np.zeros((2, len(self.validation_samples)))
        losses = self._row_losses(held.outputs, torch.from_numpy(held.samples.y))
        found[:, held.index] = losses, held.samples.weight
        return found

    @cached_property
    def validation_samples(self) -> Samples:
        """The user's validation rows, or else all rows."""
        if (given := self.job.validation) is None:
            return self.plan.samples
        return self.plan.settings.scaling.targets(encode(self.plan.preprocessor.encoder, given))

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
            return fit_correction(self.plan, self.run.solver)

    @torch.no_grad()
    def _held_out(self, is_own: bool, most_left_out: int) -> Predictions:
        """Of the plan's own samples, or else of the user's validation rows."""
        solver, split = self.run.solver, self._split[0]
        samples = self.plan.samples if is_own else self.validation_samples
        found = torch.full(samples.y.shape, torch.nan, dtype=torch.float64)
        correction = self._correction if self.run.is_done else None
        with threads_of(self.plan):
            if not is_own or (split.held_out is not None and split.is_unseen):
                outputs, rows = solver.validation_outputs()
                outputs = finite_outputs(outputs + correction.shifts if correction else outputs)
                if split.held_out is None:
                    found = outputs[0]
                else:
                    is_held = rows.weight[..., 0].cpu() > 0
                    found[split.held_out.cpu()[is_held]] = outputs[is_held]
            if is_own and isinstance(solver, RandomFeatures):
                fitted = torch.arange(len(found))[found[:, 0].isnan() | bool(split.whole)]
                some = slice(None, None, -(-len(solver.rows) // most_left_out))
                found[fitted[some]] = finite_outputs(solver.left_out(some)[0])
        index = np.flatnonzero(~found[:, 0].isnan())
        n_tuned = solver.n_tuned() + (correction.n_tuned if correction else 0)
        return Predictions(self.plan, samples.take(index), found[index], index, n_tuned)

    def _begin(self) -> Run:
        plan, record, clock = self.plan, self.job.record, self.job.clock
        settings, split = plan.settings, self._split[0]
        loss = settings.loss.of(plan.preprocessor.outputs, split.train.y)
        rng = np.random.default_rng([record.seed, 2, len(record.loss_curve)])
        solver_class = _SEARCHES.get(settings.solver, settings.solver)
        solver = solver_class(settings.training, split, loss, clock, rng)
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
    def _split(self) -> tuple[Split, Folds | None]:
        plan, settings, record = self.plan, self.plan.settings, self.job.record
        # The members of random features all learn from the same rows.
        n_members = 1 if settings.solver is RandomSearch else settings.training.shapes[0].n_members
        place = n_members, settings.dtype, settings.device
        rows = plan.preprocessor.rows(plan.samples, *place)
        if (start := plan.start) and start.neighbors and settings.training.streaming:
            rows = replace(rows, y=rows.y - corrections(start, rows.x))
        if self.job.validation is not None:
            given = plan.preprocessor.rows(self.validation_samples, *place)
            return Split(rows, replace(given, team=n_members)), None
        if not (fraction := settings.held_out_fraction):
            return Split(rows), None
        positions = positions_of(plan.samples, record.seed)
        are_given, is_new = self.job.data.groups is not None, start is None or not record.resolved
        kept = (
            None if is_new else record.folds and record.folds.again(positions, fraction, are_given)
        )
        folds = kept or Folds.of(positions, n_members // settings.team, fraction, are_given)
        split = hold_out(rows, folds.holds(positions), is_unseen=is_new or bool(kept))
        return replace(split, whole=rows if settings.reclaims_validation else None), folds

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


def threads_of(plan: Plan) -> AbstractContextManager:
    settings, n_rows = plan.settings, len(plan.samples)
    has_own = settings.solver.has_own_threads(settings.training, n_rows, settings.device)
    return threads_for(n_rows, settings.training.shapes[0].n_params, has_own)
