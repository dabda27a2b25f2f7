"""New inputs among the rows, at which one network learns from another."""

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

#: Up to this many rows are a design, whose whole box new points must fill.
FEW_ROWS = 600
_NEIGHBOURS = 8
# Across a whole design, new points reach this share past the two rows that they mix.
_OVERSHOOT = 0.3


def mixed_points(
    x: Tensor,
    columns: np.ndarray,
    categories: list[int],
    count: int,
    is_local: bool,
    rng: np.random.Generator,
) -> tuple[Tensor, np.ndarray]:
    """New points between two rows, and the first row of each.

    `columns` has each input's column, whose inputs move together. A category comes whole from one
    of the rows. `is_local` mixes near neighbours, which keeps to where a table's rows are.
    Other points may lie a little outside the rows' range.
    """
    first, second = rng.integers(len(x), size=(2, count))
    if is_local:
        finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(x)), algorithm="brute")
        near = finder.fit(x.numpy()).kneighbors(x.numpy(), return_distance=False)
        second = near[first, rng.integers(min(1, len(x) - 1), near.shape[1], size=count)]
    reach = 0 if is_local else _OVERSHOOT
    shares = rng.uniform(-reach, 1 + reach, (count, max([*columns, *categories]) + 1))
    shares[:, categories] = shares[:, categories] > 0.5
    points = x[first].lerp(x[second], torch.from_numpy(shares[:, columns]).to(x))
    return points, first
