"""A path fitted on one fold's training rows, and scored on its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from sklearn_gtnn.metrics import n_params_scorer
from sklearn_gtnn.model_selection._path import budget_path
from sklearn_gtnn.model_selection._scoring import scores_of


@dataclass
class Metadata:
    """The arguments of the estimator's `fit`, the splitter's `split` and each named scorer."""

    fit: dict[str, Any]
    split: dict[str, Any]
    score: dict[str, dict[str, Any]]


class Trial(NamedTuple):
    """One model on one fold."""

    scores: dict[str, float]
    n_params: int
    fit_time: float
    score_time: float


def score_path(
    estimator: Any,
    budgets: list[int],
    fold: tuple[Any, Any],
    X: Any,
    y: Any,
    scorers: dict[str, Any],
    metadata: Metadata,
) -> list[Trial]:
    """A trial for each budget. They share the path's time equally."""
    n_rows = len(y)
    train, test = (np.arange(n_rows)[np.asarray(rows)] for rows in fold)  # which may be masks
    fit_params = _of_rows(metadata.fit, train, n_rows)
    start = perf_counter()
    models = budget_path(estimator, _take(X, train), _take(y, train), budgets, **fit_params)
    fit_time = (perf_counter() - start) / len(budgets)
    X_test, y_test = _take(X, test), _take(y, test)
    score_params = {name: _of_rows(params, test, n_rows) for name, params in metadata.score.items()}
    trials = []
    for model in models:
        start = perf_counter()
        scores = scores_of(model, X_test, y_test, scorers, score_params)
        trials.append(Trial(scores, n_params_scorer(model), fit_time, perf_counter() - start))
    return trials


def _of_rows(params: dict[str, Any], rows: np.ndarray, n_rows: int) -> dict[str, Any]:
    # X_val and its companions are other rows, even if there are as many of them.
    return {
        name: value if name.endswith("_val") or _length(value) != n_rows else _take(value, rows)
        for name, value in params.items()
    }


def _length(value: Any) -> int | None:
    if shape := getattr(value, "shape", None):
        return shape[0]
    return len(value) if isinstance(value, Sequence) and not isinstance(value, str) else None


def _take(values: Any, rows: np.ndarray) -> Any:
    """In the same kind of container, which a pipeline's transformers may depend on."""
    if isinstance(values, Sequence):
        return [values[row] for row in rows]
    if hasattr(values, "iloc"):
        return values.iloc[rows]
    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    return nw.to_native(wrapped[rows], pass_through=True)
