"""Finding the nearest stored points on the CPU, sooner than `Neighbors.nearest` does."""

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

#: A slack for work that needs near points, but not the very nearest.
ROUGH = 1.0
_CACHED_DISTANCES = 2**18


class TreeSearch:
    """A `Search` by a k-d tree. It may miss a point that is nearer by a factor of 1 + `slack`."""

    def __init__(self, points: Tensor, slack: float = 0) -> None:
        self.tree, self.slack = cKDTree(points.detach().numpy(), balanced_tree=False), slack

    def __call__(self, places: Tensor, count: int) -> Tensor:
        return torch.from_numpy(self.tree.query(places.numpy(), count, self.slack)[1])


class ScanSearch:
    """A `Search` by all distances, in float32. Of two nearly as far, it may take the wrong one.

    A point is among the k nearest only if its group is among the k whose best member is nearest.
    """

    def __init__(self, points: Tensor) -> None:
        places = points.detach().double().numpy()
        self.n_points, self.center = len(places), places.mean(0)
        places = places - self.center
        self.depth = 1 + int(len(places) ** 0.5 / 6)  # the points in a group
        # Its product with (place, 1, |place|²) is the squared distances. Padding is far away.
        self.matrix = np.zeros((places.shape[1] + 2, len(places) + -len(places) % self.depth), "f4")
        self.matrix[-2] = 1e30
        self.matrix[:, : len(places)] = np.c_[-2 * places, _squares(places), np.ones(len(places))].T
        self.spare = np.empty((1 + _CACHED_DISTANCES // len(places), self.matrix.shape[1]), "f4")

    def __call__(self, places: Tensor, count: int) -> Tensor:
        moved, size = places.numpy() - self.center, len(self.spare)
        rows = np.c_[moved, np.ones(len(moved)), _squares(moved)].astype("f4")
        parts = [self._nearest(rows[at : at + size], count) for at in range(0, len(rows), size)]
        # A place that isn't finite could get the padding.
        return torch.from_numpy(np.concatenate(parts).clip(max=self.n_points - 1))

    def _nearest(self, rows: np.ndarray, count: int) -> np.ndarray:
        squares = np.matmul(rows, self.matrix, out=self.spare[: len(rows)])
        grouped = squares.reshape(len(rows), self.depth, -1)
        groups = _least(grouped.min(1), min(count, n_groups := grouped.shape[2]))
        index = (groups[:, None] + n_groups * np.arange(self.depth)[:, None]).reshape(len(rows), -1)
        each = np.arange(len(rows))[:, None]
        return index[each, _least(squares.take(index + each * squares.shape[1]), count)]


def quickest_search(points: Tensor) -> TreeSearch | ScanSearch:
    """A tree pays where there are many points for the dimensions in which they really spread."""
    covariance = np.atleast_2d(np.cov(points.detach().numpy().T))
    n_dimensions = covariance.trace() ** 2 / ((covariance**2).sum() or 1)
    is_dense = np.log2(len(points)) > 10 + 1.5 * n_dimensions
    return TreeSearch(points) if is_dense else ScanSearch(points)


def _squares(places: np.ndarray) -> np.ndarray:
    return (places * places).sum(1)


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """The places of each row's least float32 values, which are spoiled.

    Positive floats are ordered as their bits are. With the places in the last bits, a partition
    finds them several times sooner than `argpartition` does.
    """
    keys, mask = values.view("i4"), 2 ** values.shape[1].bit_length() - 1
    keys &= ~mask
    keys |= np.arange(keys.shape[1], dtype="i4")
    keys.partition(count - 1, 1)
    return keys[:, :count] & mask
