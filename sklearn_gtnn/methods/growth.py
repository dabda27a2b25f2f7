"""Two ways to fit a function, of which the one with less error on unseen rows is kept.

A step is one start of the random features, or one round of greedy growth.
"""

import copy
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from sklearn_gtnn.methods.changing_network import ChangingNetwork
from sklearn_gtnn.methods.greedy.criterion import trimmed_mean
from sklearn_gtnn.methods.greedy.halving import Contender
from sklearn_gtnn.methods.greedy.search import MOST_ROWS, GreedySearch
from sklearn_gtnn.methods.greedy.starts import pad
from sklearn_gtnn.methods.random_features.derivative_check import contradiction
from sklearn_gtnn.methods.random_features.fitting import Fit
from sklearn_gtnn.methods.random_features.search import FeatureSearch
from sklearn_gtnn.model.posterior import MOST_ANCHORS
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.pace import StopReason
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers.base import Hook, Step
from sklearn_gtnn.training.solvers.search import (
    Search,
    has_random_features,
    needs_search,
    random_layer_shape,
)
from sklearn_gtnn.training.work import WorkBudget

# Growth's validation loss is optimistic, because it also picked the best round. It is inflated by
# 1 + this / validation rows.
_SELECTION_BIAS = 30
# Only a grown network holds waves that carry on, so there it may have this much more loss.
_FORECAST_ALLOWANCE = 2
# Below this loss, random features leave growth nothing that it could resolve.
_EXACT_LOSS = 1e-15
# On fewer rows, growth wins only where the parameter budget cramps the random features.
_FEWEST_TO_GROW = 50
# Where widening the random features took the rest of the work, growth would not catch up.
_LEAST_SHARE_TO_GROW = 0.2
# Below this leave-one-out loss, derivatives and values plainly agree.
_CONSISTENT_LOSS = 1e-6
# More work is advised above this loss, if the last third of the work cut it by this share.
_FAR_LOSS, _STILL_GAINING = 0.05**2, 0.2


def _check_derivatives(search: FeatureSearch, fit: Fit) -> None:
    if factor := contradiction(search.rows, fit, search.values_only()):
        warnings.warn(
            f"y_gradient contradicts y: the leave-one-out error is {factor:,.0f} times as large "
            "with it as without. It must hold the derivatives of y by X as this estimator gets "
            "them, so after any scaler in a Pipeline.",
            stacklevel=2,
        )


class Growth(Search):
    """The network that skorch sees is always the best so far."""

    network: ChangingNetwork

    def build(self, network: Network | None) -> Network:
        self._goes_on, like, shape = network is not None, self.split.train.x, self.options.shapes[0]
        network = network or Network(shape, start="zero", device=like.device, dtype=like.dtype)
        return ChangingNetwork(network, self.options.shapes)

    def set_state(self, state: dict[str, Any]) -> None:
        self._earlier = state

    def get_state(self) -> dict[str, Any]:
        """`searched` is the number of rows at the last full search."""
        scales = None if self.leave_one_out is None else self.leave_one_out.vector.tolist()
        return {
            "scales": scales,
            "seed": self._seed,
            "searched": self._n_searched,
            "fitted": len(self._all_rows),
        }

    def begin(self) -> None:
        split, earlier = self.split, self._earlier
        self._all_rows = split.whole or split.train
        n_rows = len(self._all_rows)
        self._is_update = n_rows > earlier.get("fitted", n_rows) and not needs_search(
            earlier, n_rows
        )
        self._n_searched = earlier["searched"] if self._is_update else n_rows
        effort = self.options.effort * self.options.shapes[0].n_members
        self._budget = WorkBudget.for_rows(n_rows, effort, self.clock.part(1))
        self._seed = earlier.get("seed") or int(self.rng.integers(1, 2**62))
        self._is_grown_further = False
        self._steps = self._fit()

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
        self.optimizer.step()
        try:
            network = next(self._steps)
        except StopIteration as end:
            network, self.stop_reason = end.value
        if network is not None:
            self.network.become(network.to(rows.x.device, rows.x.dtype))
            rows = rows.thinned(MOST_ROWS)
            self._losses = self.loss.measure(rows.outputs_of(self.network), rows)[0]
        return self._losses, None

    def validation_outputs(self) -> tuple[Tensor, Rows]:
        """Where the network has been fitted to the validation rows, its outputs without them."""
        (outputs, rows), split = super().validation_outputs(), self.split
        if self.held_out_errors is not None:
            return rows.y + self.held_out_errors, rows
        if self.leave_one_out is not None and split.whole and split.held_out is not None:
            return outputs + self.leave_one_out.left_out_shifts.to(outputs)[split.held_out], rows
        if self._is_grown_further and split.is_fresh is not None and not self.has_seen_validation:
            return outputs, replace(rows, weight=rows.weight * split.is_fresh).normalized()
        return outputs, rows

    def _fit(self) -> Any:
        """Yield a better network or None at each step. Return the last, and why it is the last."""
        is_grown = self.network.was_loaded or (
            self._goes_on and not has_random_features(self._earlier)
        )
        has_derivatives = self._all_rows.gradient is not None
        if (has_derivatives or not is_grown) and (search := self._feature_search()):
            yield from self._fit_features(search)
            if (
                has_derivatives
                or self._is_update
                or self._budget.clock.left <= 0
                or not self._may_grow()
            ):
                return None, "max_time" if self.clock.left < self.clock.elapsed else "converged"
        return (yield from self._grow(is_grown))

    def _may_grow(self) -> bool:
        """Whether growth has a chance against the random features."""
        fit = self.leave_one_out
        assert fit is not None
        is_cramped = 2 * fit.imitation_loss > fit.loss
        least = (
            _LEAST_SHARE_TO_GROW * self._budget.whole if len(self._all_rows) > MOST_ANCHORS else 0
        )
        has_room = len(self._all_rows) >= _FEWEST_TO_GROW and self._budget.left > least
        return self.options.forecasts or (fit.loss > _EXACT_LOSS and (is_cramped or has_room))

    def _feature_search(self) -> FeatureSearch | None:
        options, rows = self.options, self._all_rows
        shape = random_layer_shape(options.shapes, rows.x.dtype == torch.float64, options.alpha)
        if shape is None:
            return None
        size = FeatureSearch.sized(shape, options.max_params, options.exact_width)
        search = FeatureSearch(*size, rows, options.effort, self._budget, self._seed)
        return search if search.is_promising or rows.gradient is not None else None

    def _fit_features(self, search: FeatureSearch) -> Iterator[Network | None]:
        scales, shown = self._earlier.get("scales"), None
        earlier = torch.tensor(scales, dtype=torch.float64) if scales else None
        for fit in search.fits(earlier, is_update=self._is_update and bool(scales)):
            yield None if fit is shown else self._adopt(search.narrowed(fit, tunes=False))
            shown = fit
        if (narrow := search.narrowed(fit, tunes=True)) is not fit:
            yield self._adopt(narrow)
        if search.rows.gradient is not None and fit.loss > _CONSISTENT_LOSS and self.clock.left > 0:
            _check_derivatives(search, fit)

    def _adopt(self, fit: Fit) -> Network:
        self.leave_one_out, network = fit, copy.deepcopy(fit.network)
        if self.options.exact_width:
            pad(network, self.options.shapes[0].widths, self.rng)
        return network

    def _features_loss(self) -> float:
        """Summed over the outputs, and trimmed as growth's held-out loss is."""
        if (fit := self.leave_one_out) is None:
            return math.inf
        errors, held_out = fit.errors.square().sum(1), self.split.held_out
        loss = trimmed_mean(errors, fit.weight)
        # Growth's few rows may be easier than most.
        if held_out is not None and self.split.whole and len(errors) == len(self._all_rows):
            loss = min(loss, float(errors[held_out.cpu()].mean()))
        return loss + fit.imitation_loss

    def _grow(self, goes_on: bool) -> Any:
        options, split, budget = self.options, self.split, self._budget
        search = GreedySearch(options, split, budget, self.rng)
        n_judged = len(split.validation) if split.validation else len(split.train) / 10
        bar = self._features_loss() / (1 + _SELECTION_BIAS / n_judged)
        bar = self._features_loss() * _FORECAST_ALLOWANCE if options.forecasts else bar
        scores, winner, is_ahead = [(0.0, math.inf)], None, False
        start, self._is_grown_further = self.network if goes_on else None, goes_on
        if goes_on and split.validation and split.is_fresh is not None:
            self.has_seen_validation = not (split.validation.weight * split.is_fresh).any()
        for contender in search.contenders(start, rounds=not self._is_update):
            if is_best := contender.is_shown and contender.score < scores[-1][1]:
                scores.append((budget.spent, contender.score))
                winner = contender
                is_ahead = (
                    is_ahead or contender.is_exact or not search.held_out_loss(contender) >= bar
                )
            if is_ahead:
                self.leave_one_out = None
            yield search.assembled(contender) if is_best and is_ahead else None
        assert winner is not None
        reason = self._why_it_ended(winner, scores, is_ahead)
        if not is_ahead:
            return None, reason
        if split.whole and split.validation and len(winner.growers) == 1:
            self.held_out_errors = split.validation.outputs_of(self.network) - split.validation.y
        return search.polished(winner), reason

    def _why_it_ended(
        self, winner: Contender, scores: list[tuple[float, float]], is_ahead: bool
    ) -> StopReason:
        budget = self._budget
        if winner.is_done or self._is_update:
            is_watched = winner.growers[0].validation is not None and not winner.is_exact
            return "early_stopping" if is_watched and not self._is_update else "converged"
        if budget.is_short_of_time:
            return "max_time"
        earlier = min(score for spent, score in scores if spent <= 2 / 3 * budget.spent)
        loss = max(grower.best.assessment.loss for grower in winner.growers)
        if is_ahead and loss > _FAR_LOSS and winner.score < (1 - _STILL_GAINING) * earlier:
            message = (
                f"The work budget ran out at an error of {loss**0.5:.0%} of the target's "
                f"deviation, and still falling. Raise effort (it is {self.options.effort:g})."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return "max_iter"
