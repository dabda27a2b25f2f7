"""Everything that a fit produces, and prediction from it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.model.record import Record
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.model.unknowns import Unknowns
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.scaling import ScaledNetwork
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor


@dataclass
class Model:
    """The way from a table to predictions."""

    preprocessor: Preprocessor
    network: Network
    uncertainty: Uncertainty
    unknowns: Unknowns
    #: Whether y had one dimension.
    flat: bool
    record: Record

    def __post_init__(self) -> None:
        self._chunk_rows = self.network.chunk_rows

    @torch.inference_mode()
    def predict(self, table: Any, return_std: bool = False) -> Any:
        inputs, outputs = self.preprocessor.inputs, self.preprocessor.outputs
        means, deviations = [], []
        for x, is_unknown in self.preprocessor.features(table):
            scaled = self.evaluate(self.network, inputs(x))
            if is_unknown.any():
                scaled += torch.from_numpy(is_unknown @ self.unknowns.shifts)
            means.append(outputs(scaled))
            if return_std:
                deviations.append(outputs.scale * self._deviation(x, is_unknown))
        return (
            (self._shaped(means), self._shaped(deviations)) if return_std else self._shaped(means)
        )

    def predict_gradient(self, table: Any) -> np.ndarray:
        module, gradients = self.to_torch(), []
        for block, _ in self.preprocessor.features(table):
            for x in block.split(self._chunk_rows):
                y = module(x.requires_grad_()).view(len(x), -1)
                slopes = [torch.autograd.grad(total, x, retain_graph=True)[0] for total in y.sum(0)]
                gradients.append(torch.stack(slopes, 1).where(~x.isnan()[:, None], torch.nan))
        return self._shaped(gradients)

    def to_torch(self) -> ScaledNetwork:
        preprocessor = self.preprocessor
        if columns := preprocessor.encoder.schema.columns("category", "date"):
            raise ValueError(
                f"This needs a model of numeric inputs, and the columns at positions {columns} "
                "hold categories or dates. Encode them before fit, as with a ColumnTransformer."
            )
        parts = copy.deepcopy((preprocessor.inputs, self.network, preprocessor.outputs))
        module = ScaledNetwork(
            *parts, flat=self.flat, gap_shifts=torch.tensor(self.unknowns.shifts)
        )
        # In two steps, since Apple's GPUs can't convert to float64.
        return module.cpu().double().requires_grad_(False).eval()

    def evaluate(self, function: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
        """Apply a function of scaled inputs, in chunks and on the network's device."""
        # In float64, a row's prediction doesn't depend on the rows around it. Apple's GPUs lack it.
        device = self.network.output.weight.device
        if device.type == "cpu" and len(z) <= self._chunk_rows:
            return function(z)
        z = (z.float() if device.type == "mps" else z).to(device)
        return torch.cat([function(chunk) for chunk in z.split(self._chunk_rows)]).cpu().double()

    def _deviation(self, x: Tensor, is_unknown: np.ndarray) -> Tensor:
        inputs, outputs = self.preprocessor.inputs, self.preprocessor.outputs
        variance = self.evaluate(lambda z: self.uncertainty.variance(self.network, z), inputs(x))
        if is_unknown.any():
            # Unknown columns may be correlated. Together they can hide no more than everything.
            each = self.unknowns.deviations
            hidden = np.minimum(is_unknown @ each, np.maximum(each.max(0), np.hypot.reduce(each)))
            variance += torch.from_numpy(hidden) ** 2
        # Where the scaler levels an input off, the network can't tell how far out it is.
        z, span = inputs.standardize(x), outputs.high - outputs.low
        beyond = ((z - z.clamp(inputs.low, inputs.high)) / inputs.reach).nan_to_num(0)
        distance = (beyond.abs() * (inputs.high > inputs.low)).amax(1, keepdim=True)
        return (variance.minimum(span**2) + (span / 20 * distance.log1p()) ** 2).sqrt()

    def _shaped(self, blocks: list[Tensor]) -> np.ndarray:
        values = (blocks[0] if len(blocks) == 1 else torch.cat(blocks)).numpy()
        return values[:, 0] if self.flat else values
