"""A fit by random features from end to end, within a parameter budget."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

import numpy as np
from torch import Tensor

from sklearn_gtnn.methods.greedy.limits import affordable_width
from sklearn_gtnn.methods.random_features import fitting
from sklearn_gtnn.methods.random_features.distillation import distilled
from sklearn_gtnn.methods.random_features.evidence import Optimum
from sklearn_gtnn.methods.random_features.fitting import MOST_WIDTH, SCALE_ROWS, USUAL_WIDTH, Fit
from sklearn_gtnn.model.posterior import MOST_ANCHORS
from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers.search import random_layer_shape
from sklearn_gtnn.training.work import WorkBudget

_STARTS, _MOST_STARTS = 3, 12
# The shares of the usual steps for each of several starts, and for the best of them to end with.
_START_SHARE, _LAST_SHARE = 0.7, 0.4
# A narrower layer is too rough a prior. On few rows, a wide one is fitted and then imitated.
_LEAST_WIDTH = 250
# A short first step on a few rows shows cheaply whether the method can compete with the others.
_PREVIEW_ROWS, _PREVIEW_SHARE, _FEWEST_FOR_PREVIEW = 100, 0.5, 60
# More rows resolve more detail than the scales were found on. So the noise is lowered, and the
# slopes are raised, by these logarithms for as long as that pays.
_NOISE_STEP, _SLOPE_STEP, _MOST_STEPS = -10, 0.6, 4
# Predicting the mean has a loss of 1.
_WILD_LOSS = 10
# The width is doubled if the loss is below this, and the last doubling cut it by this factor.
_PROMISING_LOSS, _DOUBLING_GAIN, _LEAST_WIDENING = 1e-4, 10, 1.25
# Of the work that is left, for one solve, and for imitating a wide network.
_SOLVE_SHARE, _IMITATION_SHARE = 0.9, 0.3


def suits_random_features(options: Options, n_rows: int) -> bool:
    """Whether there is room for a wide layer or, on few rows, for imitating one."""
    shape = random_layer_shape(options.shapes)
    assert shape is not None
    shape, width = FeatureSearch.sized(shape, options.max_params, options.exact_width)
    return fitting.widest(shape) >= _LEAST_WIDTH and (
        n_rows <= MOST_ANCHORS or width >= _LEAST_WIDTH
    )


@dataclass
class FeatureSearch:
    shape: Architecture
    #: The widest that the network may be.
    width: int
    #: Whether it must be that wide.
    is_exact: bool
    rows: Rows
    effort: float
    budget: WorkBudget
    #: Of the neurons. A warm start draws the same ones, and so changes little.
    seed: int

    @staticmethod
    def sized(
        shape: Architecture, max_params: int | None, exact_width: bool
    ) -> tuple[Architecture, int]:
        """The shape, with bent inputs if the budget has room for that, and the widest it may be."""
        if exact_width:
            return shape, shape.widths[0]
        warped = replace(shape, widths=(1,), warped=True)
        shape = warped if warped.n_params <= (max_params or math.inf) else shape
        return shape, affordable_width(shape, max_params) if max_params else MOST_WIDTH

    def fits(self, earlier: Tensor | None, is_update: bool) -> Iterator[Fit]:
        """The best fit so far, after each step. An update only adjusts the `earlier` scales."""
        n_starts = min(math.ceil(self.effort * (_STARTS if self._is_whole else 1)), _MOST_STARTS)
        starts = [fitting.fresh_start(self.shape.n_inputs, index) for index in range(n_starts)]
        if earlier is not None:
            starts = [] if is_update else [earlier, *starts]
        elif self._n_observations > _FEWEST_FOR_PREVIEW:
            few = replace(self, rows=self.rows.thinned(_PREVIEW_ROWS))
            starts[0] = few._fit_scales(starts[0], _LEAST_WIDTH, self.seed, _PREVIEW_SHARE).vector
            yield self._stable_fit(starts[0], min(_LEAST_WIDTH, self._widths[0]))
        if self._is_whole:
            yield from self._by_evidence(starts, earlier)
        else:
            fits = self._by_left_out_error(starts, earlier)
            yield from accumulate(fits, partial(min, key=lambda fit: fit.loss))

    def _by_evidence(self, starts: list[Tensor], vector: Tensor | None) -> Iterator[Fit]:
        """The start with the most evidence goes on. Without any, `vector` does."""
        width, best = self._widths[0], math.inf
        for optimum in self._optima(starts, _START_SHARE):
            if optimum.cost < best or best == math.inf:
                best, vector = optimum.cost, optimum.vector
                fit = self._stable_fit(vector, width)
            yield fit
        assert vector is not None
        # The scales suit the neurons that they were found on, so they end on those that are kept.
        if not (starts and self._is_late):
            vector = self._fit_scales(vector, width, self.seed, _LAST_SHARE).vector
            yield self._stable_fit(vector, width)

    def _by_left_out_error(self, starts: list[Tensor], earlier: Tensor | None) -> Iterator[Fit]:
        """The evidence rests on a sample here, and the leave-one-out errors on far more rows.

        Each start is finished before the next, so a larger effort repeats a smaller one's fit.
        """
        (width, widest), best = self._widths, math.inf
        for vector in (o.vector for o in self._optima(starts, 1)) if starts else [earlier]:
            assert vector is not None
            yield (fit := self._stable_fit(vector, width))
            if self._is_late:
                return
            for fit in self._refined(fit):  # noqa: B020
                yield fit
            if fit.loss < best:
                best = fit.loss
                yield from self._widened(fit, widest)

    def _optima(self, starts: list[Tensor], share: float) -> Iterator[Optimum]:
        width = min(fitting.search_width(self.shape, self._n_observations), self._enough_width)
        for index, start in enumerate(starts, start=1):
            yield self._fit_scales(start, width, self.seed + index, share)
            if self._is_late:
                return

    def values_only(self) -> Fit:
        """A fit from one start, without the derivatives and outside the work budget."""
        budget = WorkBudget(self.budget.total, self.budget.clock)
        rows = replace(self.rows, gradient=None)
        *_, fit = replace(self, rows=rows, effort=1 / _STARTS, budget=budget).fits(None, False)
        return fit

    def narrowed(self, fit: Fit, tunes: bool) -> Fit:
        """Within the width. What that loses is added to the errors."""
        if fit.network.architecture.widths[0] <= self.width:
            return fit
        work = _IMITATION_SHARE * self.budget.total * tunes
        x = self.rows.x.cpu().double()
        network, miss = distilled(
            fit.network, x, self.width, work, self.budget, np.random.default_rng(self.seed)
        )
        posterior = fitting.compact_posterior(fit, self.seed)
        return replace(fit, network=network, posterior=posterior, imitation_loss=miss)

    @property
    def _widths(self) -> tuple[int, int]:
        """Of the first layer that is fitted to all rows, and of the widest."""
        if self.is_exact and self.width >= _LEAST_WIDTH:
            return self.width, self.width
        widest = fitting.widest(self.shape)
        widest = min(widest, self.width) if self.width >= _LEAST_WIDTH else widest
        first = self._enough_width if len(self.rows) <= MOST_ANCHORS else USUAL_WIDTH // 2
        return min(first, widest), widest

    @property
    def _enough_width(self) -> int:
        return max(round(self._share * USUAL_WIDTH), _LEAST_WIDTH, 2 * self._n_observations)

    @property
    def _share(self) -> float:
        """Below the effort of one whole start, the steps are fewer and the layer narrower."""
        return min(1, _STARTS * self.effort)

    @property
    def _is_late(self) -> bool:
        return self.budget.clock.left < self.budget.clock.elapsed

    @property
    def _is_whole(self) -> bool:
        """Whether the scales can rest on all observations."""
        return self._n_observations <= SCALE_ROWS

    @property
    def _n_observations(self) -> int:
        gradient = self.rows.gradient
        return len(self.rows) + (0 if gradient is None else int(gradient[:, 0].isfinite().sum()))

    def _stable_fit(self, vector: Tensor, width: int) -> Fit:
        """With more noise, if its errors are wild.

        The evidence can take the covariance's rounding for noise, which QR would then interpolate.
        """
        fits = [self._solve(vector, width)]
        for _ in range(_MOST_STEPS if fits[0].loss > _WILD_LOSS * self.rows.y.shape[1] else 0):
            vector = vector.clone()
            vector[-1] -= _NOISE_STEP
            fits.append(self._solve(vector, width))
        return min(fits, key=lambda fit: fit.loss)

    def _refined(self, fit: Fit) -> Iterator[Fit]:
        width, n_inputs = fit.network.architecture.widths[0], self.shape.n_inputs
        for part, step in ((slice(-1, None), _NOISE_STEP), (slice(n_inputs), _SLOPE_STEP)):
            for _ in range(_MOST_STEPS):
                vector = fit.vector.clone()
                vector[part] += step
                if (
                    not self._affords(width)
                    or not (trial := self._solve(vector, width)).loss < fit.loss / 2
                ):
                    break
                yield (fit := trial)

    def _widened(self, fit: Fit, widest: int) -> Iterator[Fit]:
        """Wider layers, for as long as the last doubling paid well."""
        width = fit.network.architecture.widths[0]
        if fit.loss > _PROMISING_LOSS * self.rows.y.shape[1] or width >= widest:
            return
        before = self._solve(fit.vector, width // 2).loss
        while fit.loss < before / _DOUBLING_GAIN:
            most = bisect_left(range(widest + 1), True, key=lambda w: not self._affords(w)) - 1
            # Where the work pays for only one more solve, that is as wide as can be.
            wider = most if most < min(4 * width, widest) else min(2 * width, widest)
            if wider < _LEAST_WIDENING * width:
                return
            width, before = wider, fit.loss
            yield (fit := min(fit, self._solve(fit.vector, width), key=lambda each: each.loss))

    def _fit_scales(self, start: Tensor, width: int, seed: int, share: float) -> Optimum:
        share *= self._share
        return fitting.fit_scales(self.shape, self.rows, start, width, seed, share, self.budget)

    def _affords(self, width: int) -> bool:
        return fitting.solve_cost(self._n_observations, width) < _SOLVE_SHARE * self.budget.left

    def _solve(self, vector: Tensor, width: int) -> Fit:
        self.budget.spent += fitting.solve_cost(self._n_observations, width)
        return fitting.solve(self.shape, self.rows, vector, width, self.seed)
