"""The rows that a round of growth works on, by importance sampling."""

import numpy as np
from torch import Tensor

from sklearn_gtnn.training.rows import Rows

FEWEST_ROWS = 700
_ROWS_PER_PARAMETER = 3
# The share of their attention that rows keep from one round to the next.
_MEMORY = 0.7
_ENLARGEMENT = 1.5


def sample_size(n_params: float, n_rows: int, fewest: float = FEWEST_ROWS) -> int:
    return int(min(max(fewest, _ROWS_PER_PARAMETER * n_params), n_rows))


class Sampler:
    """Draws half of a sample evenly, and half where the error has lately been large.

    Weights undo the preference, so a sample's loss estimates the loss on all rows. That gives a
    narrow front every row it has, at a fraction of the cost.
    """

    def __init__(self, rows: Rows, rng: np.random.Generator) -> None:
        self.rows, self.rng = rows, rng
        self._attention = rows.weight.flatten().clone()
        self._fewest = float(FEWEST_ROWS)

    def attend(self, residual: Tensor) -> None:
        errors = residual.square().sum(1) * self.rows.weight.flatten()
        self._attention = _MEMORY * self._attention + (errors / errors.sum()).nan_to_num(0)

    def size(self, n_params: float) -> int:
        return sample_size(n_params, len(self.rows), self._fewest)

    def adapt(self, size: int, sufficed: bool) -> None:
        """Draw more rows after a sample that was too small, and slowly fewer otherwise."""
        self._fewest = (
            max(self._fewest / _ENLARGEMENT**0.5, FEWEST_ROWS) if sufficed else _ENLARGEMENT * size
        )

    def draw(self, size: int) -> Rows:
        if size >= len(self.rows):
            return self.rows
        # On the CPU: the running sum needs float64, which Apple's GPUs lack.
        odds = (self.rows.weight.flatten() + self._attention / self._attention.sum()).cpu().double()
        odds *= size / odds.sum()
        for _ in range(3):  # what a row can't take above 1 goes to the others
            odds *= size / odds.clamp(max=1).sum()
        odds.clamp_(max=1)
        # Systematic sampling: rows are sorted, so the sample is stratified too.
        passed = (odds.cumsum(0) + self.rng.random()).floor()
        index = passed.diff(prepend=passed.new_zeros(1)).nonzero()[:, 0]
        sample = self.rows.take(index.to(self.rows.x.device))
        weight = sample.weight / odds[index, None].to(sample.weight.dtype).to(sample.weight.device)
        return Rows(sample.x, sample.y, weight).normalized()
