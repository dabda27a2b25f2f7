"""One estimator's fitted copies for several budgets."""

import copy
from dataclasses import replace
from inspect import signature
from typing import Any

from sklearn.base import clone

from sklearn_gtnn.estimators.base import BaseRegressor
from sklearn_gtnn.estimators.budgets import check_budget, fit_budgets
from sklearn_gtnn.estimators.fitting import new_request
from sklearn_gtnn.estimators.modes import ordinary_torch
from sklearn_gtnn.learners.task import Request
from sklearn_gtnn.model.fitted import Model


def check_budgets(
    estimator: BaseRegressor, X: Any, y: Any, budgets: list[int], **fit_params: Any
) -> None:
    """Raise what `fit_path` would raise before it trains, as for a budget that is too small."""
    with ordinary_torch():
        check_budget(_request(clone(estimator), X, y, fit_params), min(budgets))


def fit_path(
    estimator: BaseRegressor, X: Any, y: Any, budgets: list[int], **fit_params: Any
) -> list[BaseRegressor]:
    """Fitted copies, in the order of `budgets`. `fit_params` are those of `fit`."""
    reader = clone(estimator)
    with ordinary_torch():
        fitted = fit_budgets(_request(reader, X, y, fit_params), budgets)
        return [_holding(reader, f[0], b) for f, b in zip(fitted, budgets, strict=True)]


def _request(reader: BaseRegressor, X: Any, y: Any, fit_params: dict) -> Request:
    """The `reader` notes the columns, as in a fit."""
    given = signature(reader.fit).bind(X, y, **fit_params).arguments
    data = X, y, *map(given.get, ("sample_weight", "groups", "y_gradient", "y_std"))
    validation = tuple(map(given.get, ("X_val", "y_val", "sample_weight_val")))
    return new_request(*reader._checked_task(data, validation, is_first=True))


def _holding(reader: BaseRegressor, model: Model, budget: int) -> BaseRegressor:
    estimator, model = clone(reader).set_params(max_params=budget), copy.deepcopy(model)
    for name in {"n_features_in_", "feature_names_in_"} & vars(reader).keys():
        setattr(estimator, name, copy.copy(getattr(reader, name)))
    record, own = model.record, {"max_params": budget}
    model.record = replace(record, asked=record.asked | own, resolved=record.resolved | own)
    estimator._open(model, None)
    return estimator
