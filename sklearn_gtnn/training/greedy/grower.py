"""Rounds of growth: place neurons, tune, prune, tune again, and judge the result."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import LevenbergMarquardt
from sklearn_gtnn.training.greedy.allowance import (
    Allowance,
    forward_cost,
    placement_cost,
    step_cost,
)
from sklearn_gtnn.training.greedy.placement import Placer, neuron_cost
from sklearn_gtnn.training.greedy.pruning import prune
from sklearn_gtnn.training.greedy.sampling import Sampler
from sklearn_gtnn.training.greedy.temper import Temper
from sklearn_gtnn.training.greedy.verdict import judge, positive_total
from sklearn_gtnn.training.penalty import Penalty
from sklearn_gtnn.training.rows import Rows

_GROWTH_RATE = 1.4
# A network grows only while the allowance would pay for this many steps at the new size.
_STEPS_IN_HAND = 40
_PLACEMENT_ROWS = 4000
# On fewer rows a step is cheap, and smoothing out what interpolates them takes many.
_SCARCE_ROWS = 600


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The limits on growth. `widths`, if given, are to be reached exactly."""

    max_params: float = math.inf
    widths: tuple[int, ...] | None = None
    max_steps: int = 10**9
    alpha: float = 0.0
    tol: float = 0.01
    patience: float = math.inf
    #: Whether a spread, a mirrored or a cubed network may take the place of the grown one.
    takes_rivals: bool = True


class Grower:
    """Grows one network in place, and remembers its best state."""

    def __init__(
        self,
        network: Network,
        rows: Rows,
        validation: Rows | None,
        plan: Plan,
        allowance: Allowance,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.rows, self.validation = network, rows, validation
        self.plan, self.allowance, self.rng = plan, allowance, rng
        self.optimizer = LevenbergMarquardt(network, rng)
        self.sampler = Sampler(rows, rng)
        self.best_score = self._reference = self._pause_at = math.inf
        self._best_state = copy.deepcopy(network.state_dict())
        self._n_stale = self._n_behind = self.n_untuned = 0
        #: Set for a network that rounds of growth can't improve.
        self.is_final = False
        self.temper = Temper()
        self._unfinished_round: Iterator[Tensor] | None = None
        self._resolution = 4 * torch.finfo(rows.x.dtype).eps
        self.assess()

    @property
    def is_exact(self) -> bool:
        """Whether the error is down to what the normal equations can resolve."""
        return self.best_score < self._resolution

    @property
    def is_done(self) -> bool:
        return self.is_exact or self.is_final or self._n_stale >= self.plan.patience

    @property
    def is_kinked(self) -> bool:
        return self.network.architecture.activation == "relu"

    @property
    def is_full(self) -> bool:
        """Whether only an exchange of neurons is left to gain from."""
        return self.network.architecture.n_params > 0.95 * self.max_params

    @property
    def is_scarce(self) -> bool:
        return len(self.rows) < _SCARCE_ROWS

    @property
    def placer(self) -> Placer:
        # A neuron may be as narrow as a few rows of a one-dimensional problem.
        placer = Placer(self.verdict.prior, min(max(3, len(self.rows) / 3), 3000), self.rng)
        if not self.is_kinked:
            # With no activation, steepness is frequency, and the low ones are soon used up.
            is_gentle = self.temper.is_gentle and self.network.architecture.activation != "identity"
            return replace(placer, generations=1, is_gentle=is_gentle)
        # Tuning moves a kink only a little way, so it has to be placed well.
        return replace(placer, generations=4 if self.is_full else 2)

    @property
    def budget(self) -> float:
        if self.plan.widths:
            return replace(self.network.architecture, widths=self.plan.widths).n_params
        return self.plan.max_params

    @property
    def max_params(self) -> float:
        """The most that rounds of growth tune."""
        # Parameters far past the number of targets have nothing to learn from.
        learnable = 1.2 * self.rows.y.numel() + 10 * (self.rows.x.shape[1] + 4)
        return self.budget if self.plan.widths else min(self.budget, learnable)

    @property
    def max_widths(self) -> list[float]:
        return list(self.plan.widths or [math.inf] * len(self.network.layers))

    @property
    def work_left(self) -> float:
        return min(self.allowance.left, self._pause_at - self.allowance.spent)

    @contextmanager
    def pausing(self, work: float) -> Iterator[None]:
        """Within it, tuning breaks off after this much work."""
        self._pause_at = self.allowance.spent + work
        yield
        self._pause_at = math.inf

    def round(self) -> Iterator[Tensor]:
        """Yield each output's loss after each step, when the network is within its limits.

        If `run` broke off a round, this is the rest of it.
        """
        unfinished, self._unfinished_round = self._unfinished_round, None
        return unfinished or self._new_round()

    def run(self, work: float) -> None:
        """Rounds that no callback watches, for this much work."""
        allowance = self.allowance
        end = allowance.spent + work
        while not self.is_done and allowance.spent < end and allowance.left > 0:
            steps = self.round()
            if any(allowance.spent >= end for _ in steps):
                self._unfinished_round = steps
                self.assess()

    def _new_round(self) -> Iterator[Tensor]:
        shape = self.network.architecture
        goal = self._goal(shape)
        rows = self.sampler.draw(self.sampler.size(goal))
        seen, real = self.loss_on(rows), self.verdict.loss
        self._reshape(rows, goal)
        most_steps = 40 if self.is_scarce else 12 if self.is_kinked else 30
        n_steps = min(max(self.plan.max_steps // 12, 1), most_steps)
        yield from self.tune(rows, n_steps, patient=self.is_scarce)
        self.assess()
        self.sampler.adapt(seen / self.loss_on(rows), real / self.verdict.loss)
        self.temper.learn(real, self.verdict.loss)
        self._keep_or_revert(grew=goal > shape.n_params * 1.1)

    def tune(self, rows: Rows, n_steps: int, patient: bool = False) -> Iterator[Tensor]:
        """Levenberg–Marquardt steps, while they pay."""
        optimizer, shape, gains, dampings = self.optimizer, self.network.architecture, [], []
        least_gain = 0.01 if patient else 0.06 if self.is_kinked else 0.04
        self.refit_output(rows)
        for _ in range(n_steps):
            dampings.append(optimizer.damping)
            gains.append(optimizer.step())
            self._is_assessed = False
            cost = step_cost(shape, len(rows), optimizer.effort)
            self.allowance.spent += cost
            yield optimizer.losses
            is_slow = len(gains) > 3 and sum(gains[-3:]) < least_gain
            # While the damping is falling fast, the steps are about to get longer.
            is_slow = is_slow and (self.is_kinked or optimizer.damping > dampings[-3] / 10)
            if gains[-1] == 0 or is_slow or self.work_left < cost:
                break

    def refit_output(self, rows: Rows) -> None:
        """Solve the output layer on these rows, and make them the optimizer's."""
        self._is_assessed = False
        self.optimizer.start(rows, Penalty(self.plan.alpha, self.verdict.prior))
        self.allowance.spent += 2 * forward_cost(self.network.architecture, len(rows))

    def assess(self) -> None:
        """Measure the network on all rows, and remember it if it is the best so far."""
        self.verdict = judge(self.network, self.rows, self.validation, self.n_untuned)
        self._is_assessed = True
        self.sampler.attend(self.verdict.residual)
        self.allowance.spent += 1.3 * forward_cost(self.network.architecture, len(self.rows))
        if self.verdict.score < self.best_score:
            self._remember()

    def restore_best(self) -> None:
        """Go back to the best state, which may be the present one, not yet assessed."""
        if not self._is_assessed:
            self.assess()
        if self.verdict.score != self.best_score:
            self.network.load_state_dict(self._best_state)
            self._unfinished_round = None
            self.assess()

    def keep_if_exact(self) -> bool:
        """Make the present state the best if it is exact, and otherwise go back to the best."""
        self.assess()
        if is_exact := max(self.verdict.loss, self.verdict.held_out_loss) < self._resolution:
            self._remember()
        self.restore_best()
        return is_exact

    def on_rows(self, rows: Rows) -> "Grower":
        """A grower that goes on from here with other rows, and none held out."""
        successor = Grower(self.network, rows, None, self.plan, self.allowance, self.rng)
        successor.verdict = replace(successor.verdict, prior=self.verdict.prior)
        successor.optimizer = self.optimizer
        return successor

    def on_network(self, network: Network) -> "Grower":
        """A grower of another network, on the same terms."""
        return Grower(network, self.rows, self.validation, self.plan, self.allowance, self.rng)

    def loss_on(self, rows: Rows) -> float:
        return positive_total(losses_on(self.network, rows))

    def _remember(self) -> None:
        self.best_score = self.verdict.score
        self._best_state = copy.deepcopy(self.network.state_dict())

    def _goal(self, shape: Architecture) -> float:
        """The size after this round: larger, if there is the allowance left to tune it."""
        size = shape.n_params
        # Where more parameters don't help, and crowd the rows, fewer may fit less of the noise.
        is_crowded = 0.05 * self.rows.y.numel() < size < self.max_params / 2
        if is_crowded and self._n_stale >= 3 and self._n_stale % 3 != 2 and not self.plan.widths:
            return size * self.rng.uniform(0.6, 0.9)
        step = step_cost(shape, self.sampler.size(size)) * _GROWTH_RATE**2.5
        is_affordable = size <= 50 or _STEPS_IN_HAND * step <= self.allowance.left
        goal = _GROWTH_RATE * size + 20 if is_affordable else 1.03 * size
        # Dear neurons would come one to a round, and their network would start too slowly to race.
        is_far_off = shape.depth == 2 and is_affordable and self.verdict.loss > 0.1
        n_neurons = 3 if is_far_off and not self.is_scarce else 1
        return max(min(max(goal, size + n_neurons * _dearest_neuron(shape)), self.max_params), size)

    def _reshape(self, rows: Rows, goal: float) -> None:
        """Place more neurons than are wanted, let them settle, and keep the best of old and new."""
        network, shape, self._is_assessed = self.network, self.network.architecture, False
        sample = rows if len(rows) <= _PLACEMENT_ROWS else self.sampler.draw(_PLACEMENT_ROWS)
        if shape.branched:  # its branches must stay equally wide, so it is never pruned
            n_tried = self.placer.grow(network, sample, goal, self.max_widths)
        else:
            share = self.rng.uniform(0.04, 0.45 if self.is_full else 0.25)
            surplus = max(share * goal, _dearest_neuron(shape))
            roomier = [1.25 * width + 1 for width in self.max_widths]
            n_tried = self.placer.grow(network, sample, goal + surplus, roomier)
            n_steps = 6 if self.is_full else 4 if goal < 1.1 * shape.n_params else 1
            exhaust(self.tune(rows, min(n_steps, self.plan.max_steps // 30)))
            evidence = rows if len(rows) < 3 * _PLACEMENT_ROWS else sample
            prune(network, evidence, goal, self.max_widths, self.verdict.prior)
        self.allowance.spent += placement_cost(shape, len(sample), n_tried)

    def _keep_or_revert(self, grew: bool) -> None:
        self._n_stale += 1
        if self.best_score < self._reference * (1 - self.plan.tol):
            self._reference, self._n_stale = self.best_score, 0
        score = self.verdict.score
        self._n_behind = self._n_behind + 1 if score > self.best_score else 0
        # A setback can be the way out of a local minimum, so a small one gets a second round.
        if self._n_behind > 1 + grew or score > (4 if grew else 1.2) * self.best_score:
            self._n_behind = 0
            self.restore_best()


def exhaust(steps: Iterator[Tensor]) -> None:
    """Take steps that no callback watches."""
    for _ in steps:
        pass


def _dearest_neuron(shape: Architecture) -> int:
    return max(neuron_cost(shape, index) for index in range(len(shape.neurons)))
