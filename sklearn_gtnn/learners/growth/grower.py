"""Rounds of growth: place neurons, prune, tune, and assess the result."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from sklearn_gtnn.learners.growth.limits import Limits, neuron_cost
from sklearn_gtnn.learners.growth.placement import Placer
from sklearn_gtnn.learners.growth.pruning import prune
from sklearn_gtnn.learners.growth.sampling import Sampler
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on, output_losses, residuals
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import LevenbergMarquardt, step_cost
from sklearn_gtnn.training.pace import Budget
from sklearn_gtnn.training.penalty import Penalty
from sklearn_gtnn.training.rows import Rows

# A round adds this share of the parameters, and at least this many.
_GROWTH_SHARE, _LEAST_GROWTH = 0.4, 20
# A network grows fast only while the budget would pay for this many steps at its present size.
_STEPS_IN_HAND = 80
# A round places up to this share more neurons than it keeps.
_MOST_SURPLUS = 0.3
# Tuning takes up to so many steps, and ends when three gain less than this share.
_STEPS, _LEAST_GAIN = 30, 0.04
# No network predicts a held-out row inside a jump, so held-out errors are capped at this quantile.
_TRIMMED_AT = 0.99
# The prior is this many times what the held-out loss suggests, which damps spikes between rows.
_PRIOR_FACTOR = 3
# Stands in for a loss that has overflowed, and its inverse for one of zero.
_HUGE = 1e30


@dataclass(frozen=True)
class Snapshot:
    """A copy of the network, and how good it is. Losses are summed over the outputs."""

    network: Network
    loss: float
    #: The held-out plus the training loss. The first alone is noisy, and the second optimistic.
    score: float
    #: The strength of the prior in the next round's `Penalty`.
    prior: float


class Grower:
    """Grows one network, and remembers its `best` state."""

    def __init__(
        self,
        network: Network,
        rows: Rows,
        validation: Rows | None,
        limits: Limits,
        rng: np.random.Generator,
    ) -> None:
        self.rows, self.validation, self.limits, self.rng = rows, validation, limits, rng
        self._network, self._sampler = network, Sampler(rows, rng)
        self._optimizer = LevenbergMarquardt(network, rng)
        self.best = self._latest = self._assessed()
        self._milestone, self._n_stale = math.inf, 0

    @property
    def is_exact(self) -> bool:
        """Whether the error is down to what the normal equations can resolve."""
        return self.best.score < 4 * torch.finfo(self.rows.x.dtype).eps

    @property
    def is_done(self) -> bool:
        return self.is_exact or self._n_stale >= self.limits.patience

    def round(self, budget: Budget, until: float) -> None:
        """One round, whose tuning ends once the budget's progress is `until`."""
        network, before, goal = self._network, self._latest, self._goal(budget)
        shape, rows = network.architecture, self._sampler.draw(goal)
        seen = self._loss_on(rows)
        # More neurons are placed than are kept, so that at a full budget the weakest are exchanged.
        # The branches of a branched network must stay equally wide, so it is never pruned.
        surplus = 1 + self.rng.uniform(0, _MOST_SURPLUS) * (not shape.branched)
        widths: list[float] = list(self.limits.widths or [math.inf] * len(shape.widths))
        room = max(surplus * goal, goal + self._neuron_cost * (not shape.branched))
        # On one input, the steepest neuron changes over about three rows.
        placer = Placer(before.prior, float(np.clip(len(self.rows) / 3, 3, 3000)), self.rng)
        placer.grow(network, rows, room, [np.ceil(surplus * width) for width in widths])
        # Placing and assessing cost about as much as two steps of a small network, for each layer.
        budget.spent += 2 * len(shape.neurons) * step_cost(200 + goal / 4, len(rows))
        if not shape.branched:
            self._tune(
                rows, 1 + 2 * (goal < (1 + _GROWTH_SHARE / 2) * shape.n_params), budget, until
            )
            prune(network, rows, goal, widths, before.prior)
        # Tuning moves a kink only a little way, so ReLU gets fewer steps.
        self._tune(rows, _STEPS // (2 if shape.activation == "relu" else 1), budget, until)
        loss_on_sample = self._loss_on(rows)
        # The sample was large enough if the loss on all rows fell by at least the square root of
        # the factor by which the loss on the sample did.
        gain = max(before.loss / self._judged().loss, 1 + _LEAST_GAIN)
        self._sampler.adapt(len(rows), sufficed=seen / loss_on_sample <= gain**2)

    def polish(self, budget: Budget, until: float, whole: Rows | None) -> None:
        """Tune the best state once more. `whole` replaces its training and held-out rows."""
        self._restore()
        if whole is not None:
            self.rows, self.validation, self._sampler = whole, None, Sampler(whole, self.rng)
            self.best = self._latest = replace(self._assessed(), prior=self.best.prior)
        sample = self._sampler.draw(2 * self._network.architecture.n_params)
        self._tune(sample, _STEPS, budget, until, _LEAST_GAIN / 4)
        self._judged()

    def simplify(self, budget: Budget) -> None:
        """Drop neurons while the fit stays exact, or the Bayesian information criterion falls.

        A forecast could otherwise have waves that fit only noise, or that cancel only at the rows.
        """
        n_targets, was_exact = self.rows.y.numel(), self.is_exact
        for kept_share in (2 / 3, 1):
            while max((shape := self.best.network.architecture).widths) > 1 and budget.progress < 1:
                self._restore()
                rows, earlier = self._sampler.draw(shape.n_params), self.best
                size = kept_share * shape.n_params - 1
                prune(self._network, rows, size, [math.inf] * len(shape.widths), 0)
                self._tune(rows, _STEPS, budget, 1)
                self.best = self._assessed()
                n_freed = shape.n_params - self.best.network.architecture.n_params
                rise = n_targets * math.log(self.best.loss / earlier.loss)
                if not (self.is_exact if was_exact else rise <= n_freed * math.log(n_targets)):
                    self.best = earlier
                    break

    @property
    def _neuron_cost(self) -> int:
        """The parameters of one more neuron, in the layer where they are most."""
        shape = self._network.architecture
        return max(neuron_cost(shape, index) for index in range(len(shape.neurons)))

    def _goal(self, budget: Budget) -> float:
        """The size after this round: larger, if there is the budget left to tune it."""
        shape, growth = self._network.architecture, self._neuron_cost
        # More parameters than targets would only overfit.
        most = min(self.limits.max_params, self.rows.y.numel() + 4 * growth)
        if self.limits.widths:
            most = min(most, replace(shape, widths=self.limits.widths).n_params)
        n_residuals = self._sampler.size(shape.n_params) * shape.n_outputs
        if _STEPS_IN_HAND * step_cost(shape.n_params, n_residuals) <= budget.left:
            growth = max(2 * growth, int(_GROWTH_SHARE * shape.n_params) + _LEAST_GROWTH)
        return max(min(shape.n_params + growth, most), shape.n_params)

    def _tune(
        self,
        rows: Rows,
        n_steps: int,
        budget: Budget,
        until: float,
        least_gain: float = _LEAST_GAIN,
    ) -> None:
        penalty = Penalty(self.limits.alpha, self._latest.prior)
        self._optimizer.minimize(rows, penalty, n_steps, budget, least_gain, until)

    def _assessed(self) -> Snapshot:
        network, rows = self._network, self.rows
        self._sampler.record(residual := residuals(network, rows))
        loss = float(output_losses(residual, rows).sum().nan_to_num(_HUGE)) + 1 / _HUGE
        params_per_target = min(network.architecture.n_params / rows.y.numel(), 1)
        # Without held-out rows, the training loss is inflated, as in generalised cross-validation.
        held_out = loss * math.exp(4 * params_per_target)
        if self.validation is not None:
            errors = residuals(network, self.validation).square().sum(1).nan_to_num(_HUGE)
            cap = errors.kthvalue(math.ceil(_TRIMMED_AT * len(errors))).values
            held_out = float(errors.clamp(max=cap) @ self.validation.weight.flatten())
        # In a posterior, the prior weighs noise variance / n. The excess of the held-out loss
        # stands in for that variance, scaled by p/n so that a small network is left free.
        excess = min(max(held_out - loss, (1 - _TRIMMED_AT) * loss), rows.y.shape[1])
        prior = _PRIOR_FACTOR * params_per_target * excess / len(rows)
        return Snapshot(copy.deepcopy(network), loss, held_out + loss, prior)

    def _judged(self) -> Snapshot:
        """Keep or undo the latest change. A slight loss may be the way out of a local minimum."""
        was_behind, self._latest = self._latest is not self.best, (found := self._assessed())
        self._n_stale += 1
        if self._latest.score < self.best.score:
            self.best = self._latest
        elif was_behind or self._latest.score > 2 * self.best.score:
            self._restore()
        if self.best.score < self._milestone * (1 - self.limits.tol):
            self._milestone, self._n_stale = self.best.score, 0
        return found

    def _restore(self) -> None:
        self._network.load_state_dict(self.best.network.state_dict())
        self._latest = self.best

    def _loss_on(self, rows: Rows) -> float:
        return float(losses_on(self._network, rows).sum().nan_to_num(_HUGE)) + 1 / _HUGE
