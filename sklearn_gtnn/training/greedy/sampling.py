"""The rows that a round of growth works on."""

import math

import numpy as np
from torch import Tensor

from sklearn_gtnn.training.rows import Rows

_FEWEST_ROWS = 1500
_ROWS_PER_PARAMETER = 6


class Sampler:
    """Draws half of a sample evenly, and half where the error has lately been large.

    Weights undo the preference, so a sample's loss estimates the loss on all rows. That gives a
    narrow front every row it has, at a fraction of the cost.
    """

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self.rows, self.rng = rows, rng
        self.attention = rows.weight.flatten().clone()
        self.boost = 1.0

    def attend(self, residual: Tensor) -> None:
        errors = residual.square().sum(1) * self.rows.weight.flatten()
        self.attention = 0.7 * self.attention + (errors / errors.sum()).nan_to_num(0)

    def size(self, n_params: float) -> int:
        wanted = self.boost * max(_FEWEST_ROWS, _ROWS_PER_PARAMETER * n_params)
        return int(min(wanted, len(self.rows)))

    def draw(self, size: int) -> Rows:
        if size >= 0.8 * len(self.rows):
            return self.rows
        odds = (self.rows.weight.flatten() + self.attention / self.attention.sum()).double()
        odds *= size / odds.sum()
        for _ in range(3):  # what a row can't take above 1 goes to the others
            odds *= size / odds.clamp(max=1).sum()
        odds.clamp_(max=1)
        # Systematic sampling: rows are sorted, so the sample is stratified too.
        passed = (odds.cumsum(0) + self.rng.random()).floor()
        index = passed.diff(prepend=passed.new_zeros(1)).nonzero()[:, 0]
        sample = self.rows.take(index)
        weight = sample.weight / odds[index, None].to(sample.weight.dtype)
        return Rows(sample.x, sample.y, weight).normalized()

    def adapt(self, seen: float, real: float) -> None:
        """Draw more rows if the loss fell by the factor `seen` on the sample, but `real` on all."""
        seen, real = math.log(seen), math.log(real)
        if seen - real > max(0.5 * seen, 0.003):
            self.boost = min(self.boost * 1.5, len(self.rows) / _FEWEST_ROWS + 1)
        elif seen - real < 0.2 * seen:
            self.boost = max(self.boost / 1.3, 1)
