"""How many random neurons there are at each stage, given the rows and the user's limits."""

import math
from dataclasses import dataclass, replace

from sklearn_gtnn.methods.greedy.limits import affordable_width
from sklearn_gtnn.methods.random_features.fitting import (
    MOST_WIDTH,
    POSTERIOR_ROWS,
    SCALE_ROWS,
    USUAL_WIDTH,
    Task,
    widest,
)
from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.solvers.search import random_layer_shape

#: A narrower layer is too rough a prior. On few rows, a wide one is fitted and then imitated.
LEAST_WIDTH = 250
_WIDTH_PER_INPUT = 20
# The members are this share of the credible starts. They share the usual width.
_MEMBER_SHARE, _MOST_MEMBERS = 0.7, 6


def suits_random_features(options: Options, n_rows: int) -> bool:
    """Whether there is room for a wide layer or, on few rows, for imitating one."""
    shape = bent_shape(options)
    has_room = n_rows <= POSTERIOR_ROWS or _width_limit(shape, options) >= LEAST_WIDTH
    return shape.n_members == 1 and has_room and widest(shape) >= LEAST_WIDTH


def bent_shape(options: Options) -> Architecture:
    """With bent inputs, if the budget has room for that and the width is free."""
    shape = random_layer_shape(options.shapes)
    assert shape is not None
    warped = replace(shape, widths=(1,), warped=True)
    has_room = warped.n_params <= (options.max_params or math.inf)
    return warped if has_room and not options.exact_width else shape


@dataclass(frozen=True)
class Sizes:
    task: Task
    options: Options
    #: Of the usual width. It is below 1 at a low effort.
    share: float

    @property
    def limit(self) -> int:
        """The widest that the finished network may be, with the members that were asked for."""
        return _width_limit(self.task.shape, self.options)

    @property
    def most(self) -> int:
        """The widest layer to fit to the rows. Past a small limit, it is then imitated."""
        if self.limit < LEAST_WIDTH:
            return widest(self.task.shape)
        return self.limit if self.options.exact_width else min(self.limit, widest(self.task.shape))

    @property
    def first(self) -> int:
        """The width of the first layer that is fitted to all rows."""
        if self.options.exact_width and self.limit >= LEAST_WIDTH:
            return self.limit
        enough = max(round(self.share * USUAL_WIDTH), LEAST_WIDTH, 2 * self.task.n_observations)
        return min(enough if len(self.task.rows) <= POSTERIOR_ROWS else USUAL_WIDTH // 2, self.most)

    @property
    def search(self) -> int:
        """The width of the layers on which the scales are found."""
        shape, n_rows = self.task.shape, min(self.task.n_observations, SCALE_ROWS)
        return min(max(LEAST_WIDTH, 2 * n_rows, _WIDTH_PER_INPUT * shape.n_inputs), widest(shape))

    def members(self, n_credible: float) -> tuple[int, int]:
        """Their number and width: many narrow ones if the starts disagree, else a wide one."""
        count = min(max(int(_MEMBER_SHARE * n_credible), 1), _MOST_MEMBERS)
        least = min(self.search, self.first)
        if self.limit < LEAST_WIDTH:  # so they are only imitated
            return count, max(self.first // count, least)
        if not self.options.may_average:
            return self.task.shape.n_members, self.first
        while count > 1 and self._limit_of(count) < least:
            count -= 1
        return count, min(max(self.first // count, least), self._limit_of(count))

    def allow(self, shape: Architecture) -> bool:
        options = self.options
        return (
            (options.may_average or shape.n_members == self.task.shape.n_members)
            and (not options.exact_width or shape.widths[0] == self.limit)
            and shape.n_params <= (options.max_params or math.inf)
        )

    def _limit_of(self, n_members: int) -> int:
        return _width_limit(replace(self.task.shape, n_members=n_members), self.options)


def _width_limit(shape: Architecture, options: Options) -> int:
    if options.exact_width:
        return shape.widths[0]
    return affordable_width(shape, options.max_params) if options.max_params else MOST_WIDTH
