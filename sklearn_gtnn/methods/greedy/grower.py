"""Rounds of growth: place neurons, prune, tune, and assess the result."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from sklearn_gtnn.methods.greedy.criterion import Assessment, assess, positive_total
from sklearn_gtnn.methods.greedy.limits import Limits, neuron_cost
from sklearn_gtnn.methods.greedy.placement import PLACEMENT_ROWS, Placer
from sklearn_gtnn.methods.greedy.pruning import prune
from sklearn_gtnn.methods.greedy.sampling import Sampler, sample_size
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.architecture import widest_within, with_width
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import DENSE_LIMIT, LevenbergMarquardt
from sklearn_gtnn.training.penalty import Penalty
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.work import WorkBudget, forward_cost, placement_cost, step_cost

# A round adds this share of the parameters, and at least this many.
_GROWTH_SHARE, _LEAST_GROWTH = 0.4, 20
# A network grows only while the budget would pay for this many steps at the new size.
_STEPS_IN_HAND = 40
# A round places up to this share more than it keeps, and tunes them this long before it prunes.
_MOST_SURPLUS, _SETTLING_STEPS = 0.3, 3
# Tuning moves a kink only a little way, so ReLU gets fewer steps.
_SMOOTH_STEPS, _KINKED_STEPS = 30, 12
# Tuning ends when this many steps together gain less than this.
_RECENT_STEPS, _LEAST_GAIN = 3, 0.04
# A setback can be the way out of a local minimum, so one up to this factor gets another round.
_BEARABLE_SETBACK = 2
# Parameters beyond this many for each target have nothing to learn from.
_PARAMETERS_PER_TARGET = 1.2


@dataclass(frozen=True)
class Snapshot:
    """A state of the network, with everything that was derived from it."""

    network: Network
    assessment: Assessment


class Grower:
    """Grows one network, and remembers its `best` state."""

    def __init__(
        self,
        network: Network,
        rows: Rows,
        validation: Rows | None,
        limits: Limits,
        budget: WorkBudget,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.validation, self.limits = rows, validation, limits
        self.budget, self.rng = budget, rng
        self._network, self._sampler = network, Sampler(rows, rng)
        self._optimizer = LevenbergMarquardt(network, rng)
        self._assessment: Assessment
        self._assess()
        self._best = self._snapshot()
        self._milestone, self._n_stale, self._is_behind = math.inf, 0, False

    @property
    def best(self) -> Snapshot:
        return self._best

    @property
    def score(self) -> float:
        return self._best.assessment.score

    @property
    def is_exact(self) -> bool:
        """Whether the error is down to what the normal equations can resolve."""
        return self.score < 4 * torch.finfo(self.rows.x.dtype).eps

    @property
    def is_done(self) -> bool:
        return self.is_exact or self._n_stale >= self.limits.patience

    def on(self, network: Network, limits: Limits | None = None) -> "Grower":
        """A grower of another network, on the same rows and budget."""
        terms = self.rows, self.validation, limits or self.limits, self.budget, self.rng
        return Grower(network, *terms)

    def round(self, work: float) -> None:
        """One round, whose tuning ends early rather than spend more than `work`."""
        end, before = self.budget.spent + work, self._assessment.loss
        goal = self._goal(self._network.architecture)
        rows = self._sampler.draw(self._sampler.size(goal))
        seen = self._loss_on(rows)
        self._reshape(rows, goal, end)
        is_kinked = self._network.architecture.activation == "relu"
        self._tune(rows, _KINKED_STEPS if is_kinked else _SMOOTH_STEPS, end)
        self._assess()
        # A sample suffices if half of its gain, in logarithms, carries over to the other rows.
        gain = max(before / self._assessment.loss, 1 + _LEAST_GAIN)
        self._sampler.adapt(len(rows), sufficed=seen / self._loss_on(rows) <= gain**2)
        self._keep_or_revert()

    def polish(self, work: float, rows: Rows | None = None) -> None:
        """Tune the best state once more. With `rows`, those replace all that it has had."""
        self._revert()
        end, prior = self.budget.spent + work, self._assessment.prior
        if rows is not None:
            self.rows, self.validation, self._sampler = rows, None, Sampler(rows, self.rng)
            self._assess()
            self._best, self._assessment = self._snapshot(), replace(self._assessment, prior=prior)
        sample = self._sampler.draw(self._sampler.size(2 * self._network.architecture.n_params))
        self._tune(sample, _SMOOTH_STEPS, end, _LEAST_GAIN / 4)
        self._assess()
        self._keep_or_revert()

    def simplify(self, edit: Callable[[Network, Rows], None], n_steps: int = _SMOOTH_STEPS) -> bool:
        """Change the best state and tune it. Keep it if it stays exact, or has no higher a BIC."""
        self._revert()
        rows, earlier, was_exact = self._sampler.draw(PLACEMENT_ROWS), self._best, self.is_exact
        edit(self._network, rows)
        if n_steps:
            self._tune(rows, n_steps, math.inf)
        self._assess()
        self._best, n = self._snapshot(), self.rows.y.numel()
        n_freed = earlier.network.architecture.n_params - self._network.architecture.n_params
        rise = n * math.log(self._assessment.loss / earlier.assessment.loss)
        if not (is_kept := self.is_exact if was_exact else rise <= n_freed * math.log(n)):
            self._best = earlier
        return is_kept

    def _goal(self, shape: Architecture) -> float:
        """The size after this round: larger, if there is the budget left to tune it."""
        size, most = shape.n_params, self.limits.max_params
        most = min(most, _PARAMETERS_PER_TARGET * self.rows.y.numel() + 4 * _dearest_neuron(shape))
        if self.limits.widths:
            most = min(most, replace(shape, widths=self.limits.widths).n_params)
        step = step_cost(shape, self._sampler.size(size)) * (1 + _GROWTH_SHARE) ** 2
        growth = _dearest_neuron(shape)
        if _STEPS_IN_HAND * step <= self.budget.left:
            growth = max(2 * growth, int(_GROWTH_SHARE * size) + _LEAST_GROWTH)
        return max(min(size + growth, most), size)

    def _reshape(self, rows: Rows, goal: float, end: float) -> None:
        """Place more neurons than are wanted, let them settle, and keep the best of old and new."""
        network, shape, prior = self._network, self._network.architecture, self._assessment.prior
        sample = rows if len(rows) <= PLACEMENT_ROWS else self._sampler.draw(PLACEMENT_ROWS)
        placer = Placer.for_rows(len(self.rows), prior, self.rng)
        widths: list[float] = list(self.limits.widths or [math.inf] * len(shape.widths))
        # A branched network's branches must stay equally wide, so it is never pruned.
        share = 0 if shape.branched else self.rng.uniform(0, _MOST_SURPLUS)
        surplus = share and max(share * goal, _dearest_neuron(shape))
        room = [width + max(share * width, 1) for width in widths] if share else widths
        n_tried = placer.grow(network, sample, goal + surplus, room)
        self.budget.spend(placement_cost(shape, len(sample), n_tried))
        if surplus:
            self._tune(
                rows, _SETTLING_STEPS if goal < (1 + _GROWTH_SHARE / 2) * shape.n_params else 1, end
            )
            prune(network, rows, goal, widths, prior)

    def _tune(self, rows: Rows, n_steps: int, end: float, least_gain: float = _LEAST_GAIN) -> None:
        """Solve the output layer, then take Levenberg–Marquardt steps while they pay."""
        optimizer, shape, budget = self._optimizer, self._network.architecture, self.budget
        optimizer.start(rows, Penalty(self.limits.alpha, self._assessment.prior))
        budget.spend(2 * forward_cost(shape, len(rows)))
        gains, dampings = [], []
        for _ in range(n_steps):
            if (
                budget.spent > end
                or budget.clock.left <= 0
                or (end < math.inf and budget.left <= 0)
            ):
                break
            dampings.append(optimizer.damping)
            gains.append(optimizer.step())
            budget.spend(step_cost(shape, len(rows), optimizer.counts))
            is_slow = len(gains) > _RECENT_STEPS and sum(gains[-_RECENT_STEPS:]) < least_gain
            # While the damping is falling fast, the steps are about to get longer.
            if gains[-1] == 0 or (is_slow and optimizer.damping > dampings[-_RECENT_STEPS] / 10):
                break

    def _assess(self) -> None:
        self._assessment = assess(self._network, self.rows, self.validation)
        self._sampler.attend(self._assessment.residual)
        self.budget.spend(forward_cost(self._network.architecture, len(self.rows)))

    def _keep_or_revert(self) -> None:
        score, self._n_stale = self._assessment.score, self._n_stale + 1
        if score < self.score:
            self._best, self._is_behind = self._snapshot(), False
        elif self._is_behind or score > _BEARABLE_SETBACK * self.score:
            self._revert()
        else:
            self._is_behind = True
        if self.score < self._milestone * (1 - self.limits.tol):
            self._milestone, self._n_stale = self.score, 0

    def _snapshot(self) -> Snapshot:
        return Snapshot(copy.deepcopy(self._network), self._assessment)

    def _revert(self) -> None:
        self._network.load_state_dict(self._best.network.state_dict())
        self._assessment, self._is_behind = self._best.assessment, False

    def _loss_on(self, rows: Rows) -> float:
        return positive_total(losses_on(self._network, rows))


def width_work(shape: Architecture, rows: Rows) -> float:
    """The work of growing to this shape: the steps in hand, and as many for the rounds before.

    It rises no further once a step moves only a block, or the parameters outnumber the targets.
    """
    most = min(DENSE_LIMIT, _PARAMETERS_PER_TARGET * rows.y.numel())
    if shape.n_params > most:
        shape = widest_within(shape, max(int(most), with_width(shape, 1).n_params))
    step = step_cost(shape, sample_size(shape.n_params, len(rows)))
    return 2 * _STEPS_IN_HAND * step


def _dearest_neuron(shape: Architecture) -> int:
    return max(neuron_cost(shape, index) for index in range(len(shape.neurons)))
