"""Rows as numbers, with repeats merged into weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

#: A row's key is a multiple of this. The parts of a row that is split up add their number to it.
KEY_STRIDE = 8
# Inputs recur if they have at most this many distinct values for each distinct row.
_DISTINCT_SHARE = 0.75
# Or if this share of the weight is on inputs that come with several targets.
_SHARED_WEIGHT = 0.075
_FEW_ROWS = 100
_MOST_KEYS = 100_000


@dataclass(frozen=True)
class Samples:
    """Distinct rows in a canonical order: x (rows, features), y (rows, outputs), weight (rows,).

    `count` is how many observations a row stands for, which decides whether its weight can be
    shared between training and validation. `keys` are hashes, to know a row again by.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    count: np.ndarray
    keys: np.ndarray
    groups: np.ndarray | None = None
    #: Whether equal rows arise by chance, as separate observations, and aren't mere copies.
    recurring: bool = False
    #: Known derivatives, (rows, outputs, leading features), with NaN for the others.
    gradient: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def n_groups(self) -> int:
        """How many parts the rows can be split into."""
        return len(self) if self.groups is None else int(self.groups.max()) + 1

    def take(self, index: np.ndarray | slice) -> "Samples":
        arrays = {k: v[index] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def thinned(self, n_rows: int) -> "Samples":
        """At most `n_rows` rows, spread evenly over the order."""
        if len(self) <= n_rows:
            return self
        return self.take(np.linspace(0, len(self) - 1, n_rows).astype(int))


@dataclass(frozen=True)
class SeenRows:
    """The rows of the last `fit`, or of a stream's first batch.

    A row's position decides which members hold it out; it is NaN once all have trained on it.
    Model files, and pickles of very many rows, keep only `n_rows`.
    """

    n_rows: int = 0
    keys: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    positions: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, samples: Samples, positions: np.ndarray | None) -> "SeenRows":
        if len(samples) > _MOST_KEYS:
            return cls(len(samples))
        seen = cls(len(samples), samples.keys)
        return seen.all_trained() if positions is None else replace(seen, positions=positions)

    def all_trained(self) -> "SeenRows":
        return replace(self, positions=np.full(len(self.keys), np.nan))

    def includes(self, samples: Samples) -> np.ndarray:
        """Whether each row was seen. Without keys, a batch of about the same size is assumed so."""
        if len(self.keys) == 0:
            return np.full(len(samples), 2 * len(samples) > self.n_rows > 0)
        return np.isin(samples.keys // KEY_STRIDE, self.keys // KEY_STRIDE)

    def positions_of(self, samples: Samples) -> np.ndarray:
        known = pd.Series(self.positions, self.keys)
        return known[~known.index.duplicated()].reindex(samples.keys).to_numpy(float)


def merge_rows(
    x: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    groups: np.ndarray | None = None,
    categories: Sequence[int] = (),
    gradient: np.ndarray | None = None,
) -> Samples:
    """Merge the equal rows of each group, and sort. Weights must be positive.

    Everything downstream then sees the same data, whether a row was repeated or weighted, and
    in whatever order the rows came. `categories` are the columns that hold levels.
    """
    y = y.reshape(len(y), -1)
    outcome = y if groups is None else np.c_[y, groups]
    order = np.argsort(x[:, 0])
    if not (x[order[1:], 0] > x[order[:-1], 0]).all():  # a sort by every column takes far longer
        order = np.lexsort([*outcome.T[::-1], *x.T[::-1]])
    x, outcome, weight = np.ascontiguousarray(x[order]), outcome[order], weight[order]
    new_x = np.r_[True, ((x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))).any(axis=1)]
    starts = np.flatnonzero(new_x | np.r_[True, (outcome[1:] != outcome[:-1]).any(axis=1)])
    # Weights below 1 aren't counts, so the lightest row stands for one observation.
    lightest = min(weight.min(), 1.0)
    if gradient is not None:  # equal rows may each know other derivatives
        known = np.add.reduceat(1.0 * ~np.isnan(gradient[order]), starts)
        gradient = np.add.reduceat(np.nan_to_num(gradient[order]), starts) / np.where(
            known, known, np.nan
        )
    if len(starts) < len(x):
        x, order, weight = x[starts], order[starts], np.add.reduceat(weight, starts)
    recurring = _inputs_recur(x, new_x[starts], weight, categories)
    # On a few distinct inputs, new rows repeat old ones, and every member must train on them all.
    # Elsewhere a typical row is one observation, however large the weights are.
    unit = lightest if recurring or len(x) <= _FEW_ROWS else float(np.median(weight))
    count = np.round(weight / unit).clip(1, 1e9)
    keys = (_hashes(x) ^ _hashes(y[order]) >> np.uint64(1)) // KEY_STRIDE * KEY_STRIDE
    groups = None if groups is None else groups[order]
    return Samples(x, y[order], weight / weight.max(), count, keys, groups, recurring, gradient)


def _inputs_recur(
    x: np.ndarray, is_new: np.ndarray, weight: np.ndarray, categories: Sequence[int]
) -> bool:
    """Whether inputs come with several targets, or only a category tells repeated rows apart."""
    if is_new.mean() <= _DISTINCT_SHARE:
        return True
    if not categories or (weight == 1).all() or (weight % 1).any():
        return False
    shares_input = ~is_new | np.r_[~is_new[1:], False]
    if np.average(shares_input, weights=weight) > _SHARED_WEIGHT:
        return True
    others = (_hashes(np.delete(x, column, axis=1)) for column in categories)
    return any(len(np.unique(hashes)) <= _DISTINCT_SHARE * len(x) for hashes in others)


def _hashes(values: np.ndarray) -> np.ndarray:
    """One for each row."""
    hashes = np.zeros(len(values), dtype=np.uint64)
    for column in values.T:
        hashes = hashes * np.uint64(1_000_003) + pd.util.hash_array(column + 0.0)
    return hashes
