"""Pooling similar rows, so that a model can hold their means in place of the rows themselves.

This is microaggregation. It keeps rows from being read back, and is no formal guarantee of privacy.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor

from sklearn_gtnn.preprocessing.samples import FEWEST_GROUPS


def pools(places: np.ndarray, values: np.ndarray, groups: np.ndarray, most: int) -> np.ndarray:
    """A number from 0 up for each row, and at most `most` numbers.

    A pool is a box in `places` (rows, dimensions), whose rows are alike in `values` (rows, any).
    It has rows from at least five groups, unless there is only one pool. Pools with near numbers
    lie near each other.
    """
    size = max(FEWEST_GROUPS, -(-len(places) // most))
    tree = DecisionTreeRegressor(min_samples_leaf=size, random_state=0)
    leaves = tree.fit(places, values).apply(places)
    order, labels = leaves.argsort(stable=True), np.empty(len(places), int)
    count, seen = 0, set[int]()
    for rows in np.split(order, np.flatnonzero(np.diff(leaves[order])) + 1):
        labels[rows] = count
        seen.update(groups[rows].tolist())
        if len(seen) >= FEWEST_GROUPS:
            count, seen = count + 1, set()
    return labels.clip(max=max(count - 1, 0))  # The last leaves join the last full pool.


def pool_means(values: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(pools, columns), ignoring NaN, in the order of the labels.

    Each group counts once, whatever its rows and weights, so that none can make up most of a mean.
    """
    repeats = pd.Series(labels).groupby([labels, groups]).transform("size").to_numpy()
    matrix = sparse.csr_array((1 / repeats, (labels, np.arange(len(labels)))))
    with np.errstate(invalid="ignore"):
        return (matrix @ np.nan_to_num(values)) / (matrix @ (values == values))


def systematic(values: np.ndarray, weight: np.ndarray, size: int, start: float = 0.5) -> np.ndarray:
    """The indices of a sample that is drawn by weight, evenly over the order of the values."""
    order = values.argsort(stable=True)
    mass = weight[order].cumsum()
    return order[mass.searchsorted((np.arange(size) + start) / size * mass[-1])]
