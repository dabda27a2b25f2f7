"""One estimator's models for several budgets."""

from typing import Any

from sklearn.base import clone

from sklearn_gtnn.estimators.base import BaseRegressor


def check_budgets(
    estimator: BaseRegressor, X: Any, y: Any, budgets: list[int], **fit_params: Any
) -> None:
    """Raise what `fit_path` would raise before it trains, as for a budget that is too small."""
    clone(estimator).set_params(max_params=min(budgets), max_iter=1).fit(X, y, **fit_params)


def fit_path(
    estimator: BaseRegressor, X: Any, y: Any, budgets: list[int], **fit_params: Any
) -> list[BaseRegressor]:
    """Fitted copies, in the order of `budgets`. `fit_params` are those of `fit`."""
    return [clone(estimator).set_params(max_params=b).fit(X, y, **fit_params) for b in budgets]
