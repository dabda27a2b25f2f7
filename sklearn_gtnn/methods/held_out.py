"""Comparing finished models on held-out rows, in the target's own units."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.settings.resolve import Settings
from sklearn_gtnn.training.rows import Rows


@dataclass(frozen=True)
class HeldOut:
    """A model's predictions (rows, outputs) of the samples, with NaN where it was fitted to one."""

    predictions: Tensor
    samples: Samples
    settings: Settings

    def loss(self, is_counted: Tensor | None = None) -> float:
        """As in `validation_loss_curve_`. By default it counts all the rows that were held out."""
        is_counted = self._is_held if is_counted is None else is_counted
        samples, predictions = self.samples.take(is_counted.numpy()), self.predictions[is_counted]
        y, weight = torch.from_numpy(samples.y), torch.from_numpy(samples.weight)
        rows = Rows(y, y, (weight / weight.sum())[None, :, None])
        losses = self.settings.loss.of_predictions(predictions, rows)
        return float(losses.mean().nan_to_num(math.inf))

    def is_worse_than(self, other: "HeldOut") -> bool:
        shared = self._is_held & other._is_held
        # By one measure, though least squares may have stood in for the loss in one of them.
        other = replace(other, settings=self.settings)
        return bool(shared.any()) and self.loss(shared) > other.loss(shared)

    @property
    def _is_held(self) -> Tensor:
        return ~self.predictions[:, 0].isnan()
