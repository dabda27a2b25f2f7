"""The errors and sizes of a fitted search's candidates."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone

from sklearn_gtnn.estimators.base import BaseRegressor
from sklearn_gtnn.metrics import inner_regressor, is_size
from sklearn_gtnn.settings.parameters import check_parameters
from sklearn_gtnn.settings.resolve import resolve_settings
from sklearn_gtnn.settings.sizing import Problem


def fold_errors(search: Any, metric: str | None) -> tuple[np.ndarray, str]:
    """Errors of shape (candidates, folds), NaN where a fit failed, and their name."""
    metric = _checked_metric(search, metric)
    scores, scorer = _fold_scores(search, metric), _scorers(search)[metric]
    name = "r2" if scorer is None else scorer if isinstance(scorer, str) else metric
    if scorer is None or isinstance(scorer, str):
        is_loss = name.startswith("neg_") or name == "max_error"
    elif repr(scorer).startswith("make_scorer("):
        is_loss = "greater_is_better=False" in repr(scorer)
    else:
        is_loss = name != "r2" and not (scores > 0).any()
    name = name.removeprefix("neg_").replace("_", " ")
    if is_loss:
        return -scores, "Error" if name == "score" else name[:1].upper() + name[1:]
    return 1 - scores, "1 − R²" if name == "r2" else f"1 − {name}"


def sizes(search: Any, rows: np.ndarray) -> tuple[np.ndarray, str]:
    """The sizes of these candidates, and a name that says how they are known."""
    if (column := _size_metric(search)) is not None:
        return _fold_scores(search, column)[rows].mean(axis=1), "Parameters"
    best = inner_regressor(search) if hasattr(search, "best_estimator_") else None
    found, is_bound = [], False
    for row in rows:
        params = search.cv_results_["params"][row]
        candidate = inner_regressor(clone(search.estimator).set_params(**clone(params, safe=False)))
        size = None if best is None else _planned_size(candidate, best)
        if size is None and candidate.max_params is None:
            raise ValueError(
                f"The size of the candidate {params} is unknown. Add metrics.n_params_scorer to "
                "the search's scoring, or give each candidate a max_params."
            )
        is_bound |= size is None
        found.append(size or candidate.max_params)
    return np.array(found), f"Parameters ({'estimated upper bound' if is_bound else 'estimated'})"


def _planned_size(candidate: BaseRegressor, best: BaseRegressor) -> int | None:
    """What the candidate would build on the data of `best`; None if only training can tell."""
    if candidate.architecture == "sparse":
        return None
    model, shape = best._fitted_model(), best.module_.architecture
    encoder = model.preprocessor.encoder
    problem = Problem(
        n_rows=model.record.n_fitted,
        n_groups=model.record.n_fitted,
        n_inputs=shape.n_inputs,
        periodic=encoder.periodic,
        n_outputs=shape.n_outputs,
    )
    asked = candidate.get_params(deep=False) | {"neuron": candidate._neuron(), "device": "cpu"}
    preset = str(best.settings_["preset"]) if candidate.preset == "auto" else candidate.preset
    try:
        settings = resolve_settings(check_parameters(asked), preset, problem)
    except ValueError:
        # It did fit, so on other features or under another preset than those of `best`.
        return None
    if settings.solver.grows and not settings.training.exact_width:
        return None
    return max(tried.n_params for tried in settings.training.shapes)


def _scorers(search: Any) -> dict[str, Any]:
    """For each metric in the results, what the user gave for it."""
    keys = (key for key in search.cv_results_ if key.startswith("mean_test_"))
    names = [key.removeprefix("mean_test_") for key in keys]
    if isinstance(search.scoring, dict):
        return {name: search.scoring.get(name) for name in names}
    if isinstance(search.scoring, list | tuple | set):
        return {name: name for name in names}
    return dict.fromkeys(names, search.scoring)


def _size_metric(search: Any) -> str | None:
    return next((name for name, scorer in _scorers(search).items() if is_size(name, scorer)), None)


def _checked_metric(search: Any, metric: str | None) -> str:
    known = [name for name, scorer in _scorers(search).items() if not is_size(name, scorer)]
    if not known:
        raise ValueError("The search scored only sizes. Add a measure of error to its scoring.")
    if metric is None:
        return search.refit if getattr(search, "refit", None) in known else known[0]
    if metric not in known:
        raise ValueError(f"metric must be one of {known}, got {metric!r}.")
    return metric


def _fold_scores(search: Any, metric: str) -> np.ndarray:
    folds = [search.cv_results_[f"split{k}_test_{metric}"] for k in range(search.n_splits_)]
    scores = np.array(folds, dtype=float).T
    if isinstance(getattr(search, "error_score", None), Real):
        scores[scores == search.error_score] = np.nan
    return scores
