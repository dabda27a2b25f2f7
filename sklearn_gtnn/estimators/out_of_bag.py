"""The predictions that weren't fitted to their rows, in the user's order and units."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score, r2_score

from sklearn_gtnn.methods.candidate import Result
from sklearn_gtnn.model.record import OutOfBag
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.preprocessing.data import Data

# In units of the largest target. A prediction is scored as if no larger, so its square is finite.
_LARGEST = 1e100
# So good a score on so many yes/no rows is seldom honest.
_PERFECT_SCORE, _FEWEST_ROWS = 0.98, 100


def out_of_bag(result: Result, scaler: OutputScaler, data: Data) -> OutOfBag | None:
    """`scaler` is the finished model's."""
    if (left_out := result.left_out) is None or not len(left_out.index):
        return None
    samples, predictions = result.plan.samples, scaler(left_out.outputs)
    assert samples.places is not None
    # A row of a frequency table is a run of samples, and gets the mean of those that were held out.
    is_first = np.zeros(len(samples), dtype=bool)
    is_first[samples.places] = True
    owners = np.flatnonzero(is_first)[is_first.cumsum()[left_out.index] - 1]
    owners, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    slots = np.full(len(samples), -1)
    slots[owners] = np.arange(len(owners))
    rows = np.flatnonzero(slots[samples.places] >= 0)
    own_slots = slots[samples.places[rows]]

    def by_row(values: np.ndarray) -> np.ndarray:
        return (np.add.reduceat(values, starts) / counts[:, None])[own_slots]

    values, deviations = by_row(predictions.numpy()), None
    if left_out.deviations is not None:
        deviations = _rounded(by_row((scaler.slopes_at(predictions) * left_out.deviations).numpy()))
        deviations = deviations if np.isfinite(deviations).all() else None
    levels = result.plan.settings.scaling.quantiles
    score = _score(data.y[rows].reshape(len(rows), -1), values, data.weight[rows], levels)
    if data.is_kept is None:
        return OutOfBag(score, len(data.y), rows, values, deviations)
    return OutOfBag(score, len(data.is_kept), data.is_kept.nonzero()[0][rows], values, deviations)


def warn_of_perfect_score(found: OutOfBag | None, data: Data) -> None:
    """A subject's other rows give its outcome away, so training doesn't stop where it should."""
    if found is None or data.groups is not None or len(data.y) < _FEWEST_ROWS:
        return
    if found.score > _PERFECT_SCORE and np.array_equal(np.unique(data.y), [0, 1]):
        warnings.warn(
            f"Held-out rows of this yes/no target are predicted almost perfectly (oob_score_ is "
            f"{found.score:.3f}). If several rows belong to one subject, pass groups to fit, or "
            "the model will be far too sure of new subjects.",
            stacklevel=2,
        )


def quantile_score(y: Any, predictions: np.ndarray, weight: Any, levels: Sequence[float]) -> float:
    """The mean over the columns, one for each of the `levels`."""
    columns = zip(predictions.T, levels, strict=True)
    scores = [d2_pinball_score(y, q, sample_weight=weight, alpha=level) for q, level in columns]
    return float(np.mean(scores))


def _score(
    y: np.ndarray, predictions: np.ndarray, weight: np.ndarray, levels: Sequence[float]
) -> float:
    """That of `score`, which one row doesn't define."""
    if len(y) < 2:
        return np.nan
    exponent, weight = np.frexp(np.abs(y).max(axis=0))[1], weight / weight.max()
    with np.errstate(over="ignore"):
        y, predictions = np.ldexp(y, -exponent), np.ldexp(predictions, -exponent)
        predictions = np.nan_to_num(predictions, nan=_LARGEST).clip(-_LARGEST, _LARGEST)
        if levels:
            return quantile_score(y[:, 0], predictions, weight, levels)
        return float(r2_score(y, predictions, sample_weight=weight))


def _rounded(values: np.ndarray) -> np.ndarray:
    """To eight bits, which are plenty for a deviation. The zeros after them compress."""
    digits, exponents = np.frexp(values)
    return np.ldexp(np.round(256 * digits) / 256, exponents)
