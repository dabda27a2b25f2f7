"""The points that a sparse network is fitted to, by least squares whatever the loss."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor
from torch.nn import functional

from sklearn_gtnn.training.rows import Rows

_NEIGHBOURS = 8
# Across a whole design, new points reach this share past the two rows that they mix.
_OVERSHOOT = 0.3


@dataclass(frozen=True)
class Examples:
    """On the CPU: inputs (points, inputs), and targets and weights (points, outputs)."""

    x: Tensor
    y: Tensor
    weight: Tensor

    def to(self, dtype: torch.dtype) -> "Examples":
        return Examples(self.x.to(dtype), self.y.to(dtype), self.weight.to(dtype))

    def draw(self, size: int, rng: np.random.Generator) -> Rows:
        """Rows that each weigh one output alone, so that one backward pass gives a Jacobian."""
        n_outputs = self.y.shape[1]
        cells = torch.from_numpy(rng.choice(self.y.numel(), min(size, self.y.numel()), False))
        points = cells // n_outputs
        weight = self.weight[points] * functional.one_hot(cells % n_outputs, n_outputs)
        return Rows(self.x[points], self.y[points], weight[None] / weight.sum())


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
    return points.clamp(x.amin(0), x.amax(0)), first
