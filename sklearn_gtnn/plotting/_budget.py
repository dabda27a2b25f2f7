"""Error against parameters, from a search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_gtnn.model_selection import BudgetSearchCV
from sklearn_gtnn.plotting._common import new_axes
from sklearn_gtnn.plotting._search_results import fold_errors, sizes


@dataclass(kw_only=True, eq=False, repr=False)
class BudgetDisplay:
    """Cross-validated error against the number of parameters, one line for each kind of network.

    Attributes
    ----------
    curves : dict
        For each label, an array whose rows are a size and the lowest mean error at that size.
    fold_ranges : dict
        For each label, an array whose rows are each point's lowest and highest error on a fold.
    eliminated : dict
        For each label, whether each point missed the last round of a halving search.
    chosen : ndarray of shape (2,) or None
        The size and the mean error of the model that a `BudgetSearchCV` chose.
    error_name, size_name : str
        The labels of the axes.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    curves: dict[str, np.ndarray]
    fold_ranges: dict[str, np.ndarray] = field(default_factory=dict)
    eliminated: dict[str, np.ndarray] = field(default_factory=dict)
    chosen: np.ndarray | None = None
    error_name: str = "Error"
    size_name: str = "Parameters"

    @classmethod
    def from_search(
        cls,
        search: Any,
        *,
        group_by: Sequence[str] = ("neuron", "depth"),
        metric: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted search's `cv_results_`.

        Sizes are the folds' mean of `metrics.n_params_scorer`, under any name in `scoring`, or of
        a metric named "n_params". Without one they are estimated, and the axis says so: from what
        each candidate would build on the refitted model's data, or else from its `max_params`.
        A `BudgetSearchCV` always has true sizes, and a ring marks the model that it chose.

        Losses such as "neg_mean_squared_error" are negated, and other scores are taken from 1.
        Bars span the folds. Candidates that failed on any fold are left out. In a halving search,
        each is shown at the last round that it reached, and hollow if it was eliminated.

        Parameters
        ----------
        search : fitted BudgetSearchCV, GridSearchCV, RandomizedSearchCV or halving search
            Over an estimator of this package, which may be inside a `Pipeline` or a
            `TransformedTargetRegressor`.
        group_by : sequence of str, default=("neuron", "depth")
            The parameters that tell lines apart, without any prefix.
        metric : str, default=None
            Which scorer, for a search with several. By default, the one that `refit` names, or
            else the first that isn't the size.
        ax : matplotlib Axes, default=None
            By default, a new figure.

        Returns
        -------
        BudgetDisplay
        """
        check_is_fitted(search, "cv_results_")
        results = search.cv_results_
        errors, error_name = fold_errors(search, metric)
        scored = np.flatnonzero(np.isfinite(errors).all(axis=1))
        size_of = np.full(len(errors), np.nan)
        size_of[scored], size_name = sizes(search, scored)
        rows = np.flatnonzero(np.isfinite(size_of))
        if not len(rows):
            raise ValueError(
                "No candidate has a score and a size on every fold. "
                "Search with error_score='raise' to see why."
            )
        rounds = np.asarray(results.get("iter", np.zeros(len(errors))))
        names = [group_by] if isinstance(group_by, str) else group_by
        candidates: dict[str, dict[float, list[int]]] = defaultdict(lambda: defaultdict(list))
        for row in rows.tolist():
            candidates[_label(results["params"][row], names)][size_of[row]].append(row)
        lines = {
            label: [
                min(by_size[size], key=lambda row: (-rounds[row], errors[row].mean()))
                for size in sorted(by_size)
            ]
            for label, by_size in candidates.items()
        }
        points = np.column_stack([size_of, errors.mean(axis=1)])
        ranges = np.column_stack([errors.min(axis=1), errors.max(axis=1)])
        return cls(
            curves={label: points[line] for label, line in lines.items()},
            fold_ranges={label: ranges[line] for label, line in lines.items()},
            eliminated={label: rounds[line] < rounds.max() for label, line in lines.items()},
            chosen=points[search.best_index_] if isinstance(search, BudgetSearchCV) else None,
            error_name=error_name,
            size_name=size_name,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on these axes, or on a new figure."""
        self.ax_ = ax = new_axes() if ax is None else ax
        self.figure_ = ax.figure
        hollow = {"marker": "o", "facecolor": "white", "zorder": 3}
        for label, points in self.curves.items():
            color = ax.plot(*points.T, "o-", label=label)[0].get_color()
            if label in self.fold_ranges:
                ax.vlines(points[:, 0], *self.fold_ranges[label].T, color=color, alpha=0.5)
            if np.any(self.eliminated.get(label)):
                ax.scatter(*points[self.eliminated[label]].T, edgecolor=color, **hollow)
        if any(map(np.any, self.eliminated.values())):
            ax.scatter([], [], edgecolor="gray", label="eliminated early", **hollow)
        if self.chosen is not None:
            ring = {"s": 200, "facecolor": "none", "edgecolor": "black", "zorder": 4}
            ax.scatter(*self.chosen, label="chosen", **ring)
        # An exact fit has no place on a logarithmic axis.
        is_positive = all((points[:, 1] > 0).all() for points in self.curves.values())
        ax.set(xlabel=self.size_name, ylabel=self.error_name)
        ax.set(xscale="log", yscale="log" if is_positive else "linear")
        for axis in (ax.xaxis, ax.yaxis):
            _plain_ticks(axis)
        if ax.get_legend_handles_labels()[1]:
            ax.legend(fontsize="small")
        return self


def _label(params: dict[str, Any], names: Sequence[str]) -> str:
    searched = {name.rpartition("__")[2]: value for name, value in params.items()}
    return ", ".join(f"{name}={searched[name]}" for name in names if name in searched)


def _plain_ticks(axis: Any) -> None:
    """Over less than two decades, powers of ten are too few to read a logarithmic axis by."""
    from matplotlib import ticker

    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log" and high < 100 * low:
        is_wide = high > 6 * low
        axis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5)) if is_wide else ticker.AutoLocator()
        )
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_locator(ticker.NullLocator())
