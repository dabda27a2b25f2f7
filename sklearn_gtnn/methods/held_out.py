"""Comparing finished models on held-out rows, in the target's own units."""

import math
from dataclasses import dataclass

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
        loss = self.settings.loss(levels=y.new_tensor(self.settings.levels), largest_error=math.inf)
        if loss.link.is_of_mean:  # a deviance doesn't change but for a power of the unit
            unit = predictions.mean(0)
            predictions, y, factor = (predictions / unit).log(), y / unit, unit**loss.degree
        else:
            factor = y.new_ones(1)
        rows = Rows(y, y, (weight / weight.sum())[None, :, None])
        return float(
            (factor * loss.measure(predictions[None], rows)[0]).mean().nan_to_num(math.inf)
        )

    def is_worse_than(self, other: "HeldOut") -> bool:
        shared = self._is_held & other._is_held
        return bool(shared.any()) and self.loss(shared) > other.loss(shared)

    @property
    def _is_held(self) -> Tensor:
        return ~self.predictions[:, 0].isnan()
