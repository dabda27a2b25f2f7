"""A search's table of results, and the choice of one of its rows."""

import warnings
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from scipy.stats import rankdata

from sklearn_gtnn.model_selection._folds import Trial


def tabulate(params: list[dict[str, Any]], trials: list[list[Trial]]) -> dict[str, Any]:
    """`cv_results_`, from each candidate's parameters and its trial on each fold."""
    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = np.array([[getattr(trial, name) for trial in row] for row in trials])
        results |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
    for name in dict.fromkeys(name for candidate in params for name in candidate):
        results[f"param_{name}"] = _parameter_column(params, name)
    results["params"] = params
    scores = [[trial.scores | {"n_params": trial.n_params} for trial in row] for row in trials]
    for name in scores[0][0]:
        folds = np.array([[fold[name] for fold in row] for row in scores], dtype=float)
        results |= {f"split{k}_test_{name}": fold for k, fold in enumerate(folds.T)}
        means = folds.mean(axis=1)
        ranks = rankdata(np.where(np.isnan(means), np.inf, -means), method="min")
        results[f"mean_test_{name}"] = means
        results[f"std_test_{name}"] = folds.std(axis=1)
        results[f"rank_test_{name}"] = ranks.astype(np.int32)
    return results


def _parameter_column(params: list[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    """Masked for the candidates that don't set it."""
    values = {row: candidate[name] for row, candidate in enumerate(params) if name in candidate}
    is_numeric = all(isinstance(value, Real) for value in values.values())
    dtype = np.array(list(values.values())).dtype if is_numeric else object
    column = np.ma.MaskedArray(np.zeros(len(params), dtype), mask=True)
    for row, value in values.items():
        column[row] = value
    return column


def smallest_sufficient(
    results: dict[str, Any], metric: str, budgets: list[int], n_splits: int, min_score: float | None
) -> tuple[int, float]:
    """The row to refit, and the score that suffices. `budgets` holds that of each row."""
    means, sizes = results[f"mean_test_{metric}"], results["mean_test_n_params"]
    if not np.isfinite(means).any():
        raise ValueError(f"No candidate has a finite mean_test_{metric}. Check scoring and cv.")
    best = np.nanargmax(means)
    if min_score is None:
        # The table's std has ddof=0, so this is the sample's std over √n. One fold gives 0.
        min_score = means[best] - results[f"std_test_{metric}"][best] / max(n_splits - 1, 1) ** 0.5
    elif means[best] < min_score:
        message = (
            f"No budget reaches min_score={min_score}. The best model was kept: it scores "
            f"{means[best]:.6g} with {results['params'][best]}."
        )
        if means[best] < 0 < min_score:
            message += " If the score is a negated error, min_score must be negative too."
        warnings.warn(message, UserWarning, stacklevel=3)
        min_score = means[best]
    sufficient = np.flatnonzero(means >= min_score).tolist()
    return min(sufficient, key=lambda row: (sizes[row], budgets[row], -means[row])), float(
        min_score
    )


def first_sound_refit(
    results: dict[str, Any], metric: str, rows: list[int], scores: Iterable[float], enough: float
) -> int:
    """Of the chosen row and then the larger ones on its path, given their refits' `scores`.

    At a small budget a fit can miss what the folds found. Its score on its own training rows then
    shows that, by being worse than `enough` and than every fold.
    """
    folds = [key for key in results if key.startswith("split") and key.endswith(f"_test_{metric}")]
    bound, found = min(enough, *(results[key][rows[0]] for key in folds)), list[float]()
    for score in scores:
        found.append(score)
        if not score < bound:
            break
    row = rows[int(np.argmax(found))]
    if found[0] < bound:
        warnings.warn(
            f"The refit of {results['params'][rows[0]]} scores {found[0]:.6g} on its own rows, "
            f"which is worse than on any fold. The model that was kept has "
            f"{results['params'][row]}, and scores {max(found):.6g} on them.",
            stacklevel=3,
        )
    return row
