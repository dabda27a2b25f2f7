"""Targets and weights: checking them, and merging repeated rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array


@dataclass(frozen=True)
class Data:
    """A user's table with its checked targets and weights."""

    table: Any
    y: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Samples:
    """Distinct rows in a canonical order: x (rows, features), y (rows, outputs), weight (rows,).

    `count` is how many observations a row stands for, which decides whether its weight can be
    shared between training and validation.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    count: np.ndarray

    def __len__(self) -> int:
        return len(self.x)

    def take(self, index: np.ndarray | slice) -> "Samples":
        return Samples(self.x[index], self.y[index], self.weight[index], self.count[index])

    def thinned(self, n_rows: int) -> "Samples":
        """At most `n_rows` rows, spread evenly over the order."""
        if len(self) <= n_rows:
            return self
        return self.take(np.linspace(0, len(self) - 1, n_rows).astype(int))


def check_targets(y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    """Finite float64 targets, (rows,) or (rows, outputs)."""
    if y is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError(f"{name} is sparse. Convert it with {name}.toarray().")
    if np.ma.is_masked(y):
        raise ValueError(f"{name} has masked entries. Drop those rows.")
    values = np.asarray(y)
    if values.ndim == 0 or values.dtype.kind in "mM":
        raise ValueError(f"{name} must be an array of numbers, got {values!r}.")
    values = check_array(values, dtype=None, ensure_2d=False, ensure_all_finite=False)
    try:
        values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
    if not np.isfinite(values).all():
        cause = "NaN or None" if np.isnan(values).any() else "infinity"
        raise ValueError(f"Input {name} contains {cause}. Drop those rows.")
    if len(values) != n_rows:
        raise ValueError(
            f"Inconsistent numbers of samples: {n_rows} rows, {len(values)} in {name}."
        )
    return values


def check_weights(weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    if weight is None:
        return np.ones(n_rows)
    if np.isscalar(weight):
        weight = np.full(n_rows, weight)
    weight = check_array(weight, dtype=np.float64, ensure_2d=False, input_name=name)
    if weight.shape != (n_rows,):
        raise ValueError(f"{name} must have shape ({n_rows},), got {weight.shape}.")
    if (weight < 0).any():
        raise ValueError(f"Negative values in {name} are not allowed.")
    if not weight.any():
        raise ValueError(f"{name} is all zero: at least one weight must be non-zero.")
    return weight


def merge_rows(x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Samples:
    """Drop rows of no weight, merge equal rows, and sort.

    Everything downstream then sees the same data, whether a row was repeated or weighted, and
    in whatever order the rows came.
    """
    y = y.reshape(len(y), -1)
    order = np.lexsort([*y.T[::-1], *x.T[::-1]])
    order = order[weight[order] > 0]
    x, y, weight = np.ascontiguousarray(x[order]), y[order], weight[order]
    new_x = np.r_[True, ((x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))).any(axis=1)]
    starts = np.flatnonzero(new_x | np.r_[True, (y[1:] != y[:-1]).any(axis=1)])
    # Weights below 1 aren't counts, so the lightest row stands for one observation.
    lightest = min(weight.min(), 1.0)
    if len(starts) < len(x):
        x, y, weight = x[starts], y[starts], np.add.reduceat(weight, starts)
    # On a few distinct inputs, new rows repeat old ones, and every member must train on them all.
    # Elsewhere a typical row is one observation, however large the weights are.
    typical = float(np.median(weight))
    inputs_recur = len(x) <= 100 or new_x.sum() <= 0.75 * len(x)
    count = np.round(weight / (lightest if inputs_recur else typical)).clip(1, 1e9)
    return Samples(x, y, weight / weight.max(), count)
