"""Error against parameters, from a search."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sklearn_gtnn.model_selection import count_params
from sklearn_gtnn.plotting._common import final_estimator, new_axes


@dataclass(kw_only=True, eq=False, repr=False)
class BudgetDisplay:
    """Cross-validated error against the number of parameters, one line for each kind of network.

    Attributes
    ----------
    curves : dict
        For each label, an array whose rows are a size and the lowest error at that size.
    error_name : str
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    curves: dict[str, np.ndarray]
    error_name: str = "Error"

    @classmethod
    def from_search(
        cls,
        search: Any,
        *,
        group_by: Sequence[str] = ("neuron", "depth"),
        metric: str = "score",
        ax: Any = None,
    ) -> Self:
        """Plot a fitted search's `cv_results_`.

        A candidate's size is its `max_params` or, if it sets a `width`, the count of a plain
        network of that width. Negative scores are negated, and others are taken from 1.

        Parameters
        ----------
        search : fitted GridSearchCV, RandomizedSearchCV or halving search
            Over an estimator of this package, or a pipeline that ends in one.
        group_by : sequence of str, default=("neuron", "depth")
            The parameters that tell lines apart, without any prefix.
        metric : str, default="score"
            Which scorer, for a search with several.
        ax : matplotlib Axes, default=None
            By default, a new figure.

        Returns
        -------
        BudgetDisplay
        """
        check_is_fitted(search, "cv_results_")
        results = search.cv_results_
        if f"mean_test_{metric}" not in results:
            known = [
                key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")
            ]
            raise ValueError(f"metric must be one of {known}, got {metric!r}.")
        scores = np.asarray(results[f"mean_test_{metric}"])
        scoring = search.scoring.get(metric) if isinstance(search.scoring, dict) else search.scoring
        is_loss = scoring not in (None, "r2") and metric != "r2" and np.nanmax(scores) <= 0
        lowest: dict[str, dict[int, float]] = defaultdict(dict)
        for params, error in zip(
            results["params"], -scores if is_loss else 1 - scores, strict=True
        ):
            if np.isfinite(error):
                searched = {name.rpartition("__")[2]: value for name, value in params.items()}
                label = ", ".join(
                    f"{name}={searched[name]}" for name in group_by if name in searched
                )
                size = _size(search, params)
                lowest[label][size] = min(error, lowest[label].get(size, np.inf))
        curves = {label: np.array(sorted(errors.items())) for label, errors in lowest.items()}
        return cls(curves=curves, error_name="Error" if is_loss else "1 − score").plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on these axes, or on a new figure."""
        self.ax_ = ax = new_axes() if ax is None else ax
        self.figure_ = ax.figure
        for label, points in self.curves.items():
            ax.plot(*points.T, "o-", label=label)
        ax.set(xlabel="Parameters", ylabel=self.error_name, xscale="log", yscale="log")
        if any(self.curves):
            ax.legend(fontsize="small")
        return self


def _size(search: Any, params: dict[str, Any]) -> int:
    candidate = final_estimator(clone(search.estimator).set_params(**clone(params, safe=False)))
    best = final_estimator(search)
    if not isinstance(candidate.width, str) and hasattr(best, "module_"):
        shape = best.module_.architecture
        return count_params(
            candidate._neuron(),
            shape.n_inputs,
            candidate.width,
            depth=shape.depth
            if candidate.depth == "auto" and np.isscalar(candidate.width)
            else _or(candidate.depth, 2),
            architecture=_or(candidate.architecture, "stacked"),
            n_outputs=shape.n_outputs,
        )
    if candidate.max_params is None:
        raise ValueError(
            "Each candidate needs a max_params, or a width in a search with refit=True."
        )
    return candidate.max_params


def _or(value: Any, default: Any) -> Any:
    return default if value == "auto" else value
