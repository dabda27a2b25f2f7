"""From a network's outputs to the target's own units."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from sklearn_gtnn.training.rows import Rows


@dataclass(frozen=True)
class Units:
    center: Tensor
    scale: Tensor
    #: Whether it was the target's logarithm that was standardised.
    logarithmic: bool = False

    def unscaled(self, y: Tensor) -> Tensor:
        wide = y.float() if y.device.type == "mps" else y.double()
        values = wide * self.scale.to(wide) + self.center.to(wide)
        return values.exp() if self.logarithmic else values

    def squared_errors(self, outputs: Tensor, rows: Rows) -> Tensor:
        """As `Loss.measure` gives them, but in the target's units."""
        return ((self.unscaled(outputs) - self.unscaled(rows.y)).square() * rows.weight).sum((0, 1))

    def rescaled(self, losses: np.ndarray) -> float:
        """The sum of the outputs' scaled squared errors, which is enough without a logarithm."""
        with np.errstate(over="ignore", invalid="ignore"):
            return float(losses @ self.scale.numpy() ** 2)
