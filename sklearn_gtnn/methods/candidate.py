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
from sklearn_gtnn.methods.random_features.solver import RandomFeatures
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import encode
from sklearn_gtnn.preprocessing.hold_out import draw_positions, held_out_rows, hold_out
from sklearn_gtnn.preprocessing.scaling import moments
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows, Split
from sklearn_gtnn.training.run import Run
from sklearn_gtnn.training.solvers import RandomSearch, Search, Solver
from sklearn_gtnn.training.threads import threads_for

_SEARCHES: dict[type[Solver], type[Solver]] = {Search: Growth, RandomSearch: RandomFeatures}
# So many leave-one-out errors are enough to compare by.
_LEFT_OUT_ROWS = 2000


@dataclass(frozen=True)
class Job:
    """What all candidates of one fit share."""

    data: Data
    validation: Data | None
    #: Of the model that the fit goes on from or replaces, if there is one.
    record: Record
    clock: Clock

    @property
    def is_positive(self) -> bool:
        return all(part.y.min() > 0 for part in (self.data, self.validation) if part)

    def rng(self) -> np.random.Generator:
        """For the encoder."""
        return np.random.default_rng([self.record.seed, 0])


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
        return Result(self.plan, self.run.net, self.run.solver, state, self._split[1])

    @torch.no_grad()
    def held_out_losses(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's loss where it was held out, and its weight, which is 0 where it wasn't."""
        solver, split = self.run.solver, self._split[0]
        with threads_of(self.plan), nullcontext() if self.run.is_done else solver.current_best():
            outputs, rows = solver.validation_outputs()
            found = self._row_losses(outputs, rows)
            if split.held_out is None:  # the user gave them
                return found[0], rows.weight[0, :, 0].cpu().double().numpy()
            losses, is_held = np.full(len(self.plan.samples), np.nan), rows.weight[..., 0].cpu() > 0
            losses[split.held_out.cpu()[is_held].numpy()] = found[is_held.numpy()]
            if isinstance(solver, RandomFeatures):
                fitted = np.arange(len(losses)) if split.whole else np.flatnonzero(np.isnan(losses))
                some = slice(None, None, -(-len(solver.rows) // _LEFT_OUT_ROWS))
                losses[fitted[some]] = self._row_losses(*solver.left_out(some))[0]
        return np.nan_to_num(losses), self.plan.samples.weight * ~np.isnan(losses)

    @property
    def optimism(self) -> float:
        """The factor by which its held-out loss is likely to understate its loss on new rows."""
        solver, split, groups = self.run.solver, self._split[0], self.plan.samples.groups
        if isinstance(solver, RandomFeatures):
            return solver.optimism()
        if not isinstance(solver, Growth) or split.validation is None:
            return 1.0
        if groups is None or split.held_out is None:
            return solver.optimism(len(split.validation))
        return solver.optimism(len(np.unique(groups[split.held_out[0].cpu().numpy()])))

    @cached_property
    def run(self) -> Run:
        with threads_of(self.plan):
            return self._begin()

    def _begin(self) -> Run:
        plan, record, clock = self.plan, self.job.record, self.job.clock
        settings, split = plan.settings, self._split[0]
        loss = settings.loss.of(plan.preprocessor.outputs, split.train.y, settings.levels)
        rng = np.random.default_rng([record.seed, 2, len(record.loss_curve)])
        solver_class = _SEARCHES.get(settings.solver, settings.solver)
        solver = solver_class(settings.training, split, loss, clock, rng)
        network: Network | None = None
        if plan.start is not None:
            network = copy.deepcopy(plan.start).requires_grad_().cpu()
            network = network.to(settings.dtype).to(settings.device)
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
        place = n_members, settings.dtype, settings.device
        rows = preprocessor.rows(samples, *place)
        if (given := self.job.validation) is not None:
            targets = settings.scaling.targets(encode(preprocessor.encoder, given))
            return Split(rows, replace(preprocessor.rows(targets, *place), team=n_members)), None
        if not settings.held_out_fraction:
            return Split(rows), None
        rng = np.random.default_rng([record.seed, 1])
        positions, is_fresh = draw_positions(samples, record.seen, rng)
        n_teams, fraction = n_members // settings.team, settings.held_out_fraction
        split = hold_out(rows, held_out_rows(samples, positions, n_teams, fraction), is_fresh)
        if settings.reclaims_validation:
            return replace(split, whole=rows), None
        return split, np.where(is_fresh, positions, np.nan)

    def _row_losses(self, outputs: Tensor, rows: Rows) -> np.ndarray:
        """(members, rows), with each output in deviations of its target."""
        if self.plan.settings.chose_logarithm:  # whose rivals fit the target itself
            scaler, samples = self.plan.preprocessor.outputs, self.plan.samples
            spread = torch.from_numpy(moments(samples.y, samples.weight)[1]).clamp(min=1e-300)
            targets = scaler.unscaled_targets(rows.y.cpu().double())
            errors = (scaler(outputs.cpu().double()) - targets) / spread
            return errors.square().sum(-1).nan_to_num(torch.inf).numpy()
        # A loss is a weighted sum, so its gradient by the weights is each row's loss.
        with torch.enable_grad():
            weight = torch.ones_like(rows.weight, requires_grad=True)
            total = self.run.solver.loss.measure(outputs, replace(rows, weight=weight))[0].sum()
            (losses,) = torch.autograd.grad(total, weight)
        return losses[..., 0].cpu().double().nan_to_num(torch.inf).numpy()


def threads_of(plan: Plan) -> AbstractContextManager:
    settings, n_rows = plan.settings, len(plan.samples)
    has_own = settings.solver.has_own_threads(settings.training, n_rows, settings.device)
    return threads_for(n_rows, settings.training.shapes[0].n_params, has_own)
