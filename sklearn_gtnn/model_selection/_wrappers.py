"""Reaching the regressor inside pipelines and target transforms."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from sklearn_gtnn.estimators.base import BaseRegressor


class Prefixes(NamedTuple):
    """What comes before the regressor's names in `set_params`, and in `fit` without routing."""

    params: str
    fit: str


def prefixes(estimator: Any) -> Prefixes:
    if isinstance(estimator, BaseRegressor):
        return Prefixes("", "")
    if isinstance(estimator, Pipeline) and estimator.steps:
        name, last = estimator.steps[-1]
        inner = prefixes(last)
        return Prefixes(f"{name}__{inner.params}", f"{name}__{inner.fit}")
    if isinstance(estimator, TransformedTargetRegressor):
        inner = prefixes(estimator.regressor)
        return Prefixes(f"regressor__{inner.params}", inner.fit)
    raise TypeError(
        "Budgets need a regressor of sklearn_gtnn, which may end a Pipeline or be inside a "
        f"TransformedTargetRegressor, but found {estimator!r}."
    )


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def fit_inside(
    train: Callable[..., Any], estimator: Any, X: Any, y: Any, budgets: list[int], params: dict
) -> list:
    """Call `train` in place of the regressor's `fit`, and wrap each model that it returns.

    The wrappers' own `fit` runs, once, around a stand-in. So they transform, cache and route
    exactly as they would for the regressor itself.
    """
    prefix, outer = prefixes(estimator), clone(estimator)
    if not prefix.params:
        return train(outer, X, y, budgets, **params) or []
    if not is_routing():
        plain = {name: params[name] for name in ("sample_weight", "groups") if name in params}
        others = {name: value for name, value in params.items() if name not in plain}
        params = {prefix.fit + name: value for name, value in plain.items()} | others
    name = prefix.params.removesuffix("__")
    regressor = outer.get_params()[name]
    models: list[BaseRegressor] = []

    def run(X: Any, y: Any, **params: Any) -> list:
        models.extend(train(regressor, X, y, budgets, **params) or [])
        return models

    outer.set_params(**{name: _StandIn(run, regressor)}).fit(X, y, **params)
    return [deepcopy(outer, {id(_StandIn): model}) for model in models]


class _StandIn(RegressorMixin, BaseEstimator):
    def __init__(self, run: Callable[..., list], regressor: BaseRegressor) -> None:
        self.run, self.regressor = run, regressor

    def fit(self, X: Any, y: Any, **params: Any) -> Self:
        self.models_ = self.run(X, y, **params)
        # A target transform copies the names from its regressor.
        if self.models_ and hasattr(self.models_[0], "feature_names_in_"):
            self.feature_names_in_ = self.models_[0].feature_names_in_
        return self

    def predict(self, X: Any) -> Any:
        raise NotImplementedError("A target transform requires this method, but never calls it.")

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.regressor)

    def __deepcopy__(self, memo: dict[int, Any]) -> BaseRegressor:
        """The model in `memo`, unfitted where a target transform keeps its regressor unfitted."""
        model = memo[id(_StandIn)]
        return model if hasattr(self, "models_") else clone(model)
