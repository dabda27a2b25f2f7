"""Training rows and a network's errors at them, as the points of a `Neighbors` module."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sklearn_gtnn.nn.embedding import soft_clip
from sklearn_gtnn.nn.neighbors import Neighbors
from sklearn_gtnn.training.rows import Rows

# Tuning moves the shares at this pace, relative to the scales.
_PACE = 0.3


@dataclass(frozen=True)
class Store:
    """One entry for each point. Rows with the same inputs are one point, with their mean."""

    x: Tensor
    #: In units of an average row.
    weights: Tensor
    outputs: Tensor
    residuals: Tensor

    @classmethod
    def of(cls, rows: Rows, outputs: Tensor, point_of_row: Tensor) -> "Store":
        """`rows` have one member, and weights of mean 1. Those of no weight are left out."""
        weight = rows.weight[0]
        is_kept = weight[:, 0] > 0
        points, index = point_of_row[is_kept].unique(return_inverse=True)

        def total(values: Tensor) -> Tensor:
            sums = values.new_zeros(len(points), values.shape[1])
            return sums.index_add_(0, index, (weight * values)[is_kept])

        weights = total(torch.ones_like(weight))
        means = (total(values) / weights for values in (rows.x, outputs, rows.y - outputs))
        return cls(next(means), weights[:, 0], *means)

    def module(self, n_neighbors: int, projection: Tensor, mix: Tensor) -> Neighbors:
        weight, residual_share, output_share = unpacked(mix)
        return Neighbors(
            min(n_neighbors, len(self.x) - 1),
            projection=projection,
            points=soft_clip(self.x) @ projection,
            weights=weight * self.weights,
            values=residual_share * self.residuals + output_share * self.outputs,
            slope=output_share[None],
        )


def unpacked(mix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From three numbers that start at 0, the factors on the weights, residuals and outputs.

    With no share for the outputs, neighbours add their residuals to the network's output. With the
    same share as the residuals, their targets take its place. It can't be more: their outputs rest
    on target means, from which tuning would read a held-out row's own target.
    """
    residual_share = (_PACE * mix[1]).exp()
    return mix[0].exp(), residual_share, residual_share * (_PACE * mix[2]).tanh()
