"""The points that a sparse network is fitted to, by least squares whatever the loss."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sklearn_gtnn.training.rows import Rows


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
