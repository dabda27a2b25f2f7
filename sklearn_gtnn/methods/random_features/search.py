"""A fit by random features from end to end, within a parameter budget."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace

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
_GLANCE_ROWS, _GLANCE_SHARE = 160, 0.3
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
        """Ever better fits. An update only adjusts the `earlier` scales."""
        shape, widest, is_few = (
            self.shape,
            fitting.widest(self.shape),
            len(self.rows) <= MOST_ANCHORS,
        )
        widest = min(widest, self.width) if self.width >= _LEAST_WIDTH else widest
        # With less effort than one whole start takes, the steps are fewer and the layer narrower.
        share, best = min(1, _STARTS * self.effort), None
        enough = max(round(share * USUAL_WIDTH), _LEAST_WIDTH, 2 * self._n_observations)
        width = min(widest, enough if is_few else USUAL_WIDTH // 2)
        if self.is_exact and self.width >= _LEAST_WIDTH:
            width = widest = self.width
        n_starts = min(math.ceil(self.effort * (_STARTS if self._is_whole else 1)), _MOST_STARTS)
        starts = [fitting.fresh_start(shape.n_inputs, index) for index in range(n_starts)]
        starts = [] if is_update else starts + ([] if earlier is None else [earlier])
        if starts and self._n_observations > _GLANCE_ROWS:
            few = replace(self, rows=self.rows.thinned(_GLANCE_ROWS))
            narrow = min(_LEAST_WIDTH, width)
            starts[0] = few._fit_scales(starts[0], narrow, self.seed, share * _GLANCE_SHARE).vector
            yield self._stable_fit(starts[0], narrow)
        for index, start in enumerate(starts, start=1):
            size = min(fitting.search_width(shape, self._n_observations), enough)
            optimum = self._fit_scales(
                start, size, self.seed + index, share * _START_SHARE**self._is_whole
            )
            if best is None or optimum.cost < best.cost:
                best, fit = optimum, self._stable_fit(optimum.vector, width)
            yield fit
            if self.budget.clock.left < self.budget.clock.elapsed:
                return
        vector = best.vector if best else earlier
        assert vector is not None
        # The scales suit the neurons that they were found on, so they end on those that are kept.
        if self._is_whole:
            vector = self._fit_scales(vector, width, self.seed, share * _LAST_SHARE).vector
        if self._is_whole or is_update:
            yield (fit := self._stable_fit(vector, width))
        if not self._is_whole:
            yield from self._refined(fit, widest)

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
        return replace(fit, network=network, imitation_loss=miss)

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

    def _refined(self, fit: Fit, widest: int) -> Iterator[Fit]:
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
        yield from self._widened(fit, widest)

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
        return fitting.fit_scales(self.shape, self.rows, start, width, seed, share, self.budget)

    def _affords(self, width: int) -> bool:
        return fitting.solve_cost(self._n_observations, width) < _SOLVE_SHARE * self.budget.left

    def _solve(self, vector: Tensor, width: int) -> Fit:
        self.budget.spent += fitting.solve_cost(self._n_observations, width)
        return fitting.solve(self.shape, self.rows, vector, width, self.seed)
