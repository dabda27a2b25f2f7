"""Everything that a fit produces, and prediction from it."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.scaling import ScaledNetwork
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor


@dataclass(frozen=True, kw_only=True)
class Record:
    """How a model was made, and what training needs to go on."""

    #: Fixes the held-out rows, so that a warm start keeps them held out.
    seed: int
    #: The parameters as they were given, and as they were resolved.
    asked: dict[str, Any] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)
    loss_curve: list[float] = field(default_factory=list)
    validation_loss_curve: list[float] = field(default_factory=list)
    stop_reason: str = ""
    solver_state: dict[str, Any] = field(default_factory=dict)


@dataclass
class Model:
    """The way from a table to predictions."""

    preprocessor: Preprocessor
    network: Network
    uncertainty: Uncertainty
    #: Whether y had one dimension.
    flat: bool
    record: Record

    def __post_init__(self) -> None:
        self._chunk_rows = self.network.chunk_rows

    @torch.inference_mode()
    def predict(self, table: Any) -> np.ndarray:
        blocks = [
            self.preprocessor.outputs(self._evaluate(self.network, self.preprocessor.inputs(x)))
            for x in self.preprocessor.features(table)
        ]
        return self._shaped(blocks)

    @torch.inference_mode()
    def predict_std(self, table: Any) -> np.ndarray:
        inputs, outputs, blocks = self.preprocessor.inputs, self.preprocessor.outputs, []
        span = outputs.high - outputs.low
        for x in self.preprocessor.features(table):
            variance = self._evaluate(
                lambda z: self.uncertainty.variance(self.network, z), inputs(x)
            )
            # Where the scaler levels an input off, the network can't tell how far out it is.
            z = inputs.standardize(x)
            beyond = ((z - z.clamp(inputs.low, inputs.high)) / inputs.reach).nan_to_num(0)
            distance = (beyond.abs() * (inputs.high > inputs.low)).amax(1, keepdim=True)
            deviation = (variance.minimum(span**2) + (span / 20 * distance.log1p()) ** 2).sqrt()
            blocks.append(outputs.scale * deviation)
        return self._shaped(blocks)

    def predict_gradient(self, table: Any) -> np.ndarray:
        module, gradients = self.to_torch(), []
        for block in self.preprocessor.features(table):
            for x in block.split(self._chunk_rows):
                y = module(x.requires_grad_()).view(len(x), -1)
                slopes = [torch.autograd.grad(total, x, retain_graph=True)[0] for total in y.sum(0)]
                gradients.append(torch.stack(slopes, 1).where(~x.isnan()[:, None], torch.nan))
        return self._shaped(gradients)

    def to_torch(self) -> ScaledNetwork:
        schema = self.preprocessor.encoder.schema
        if not schema.is_numeric:
            columns = [i for i, kind in enumerate(schema.kinds) if kind in ("category", "date")]
            raise ValueError(
                f"This needs a model of numeric inputs, and the columns at positions {columns} "
                "hold categories or dates. Encode them before fit, as with a ColumnTransformer."
            )
        parts = copy.deepcopy((self.preprocessor.inputs, self.network, self.preprocessor.outputs))
        module = ScaledNetwork(*parts, flat=self.flat).to("cpu", torch.float64)
        return module.requires_grad_(False).eval()

    def _evaluate(self, function: Any, z: Tensor) -> Tensor:
        # In float64, a row's prediction doesn't depend on the rows around it. Apple's GPUs lack it.
        device = self.network.output.weight.device
        if device.type == "cpu" and len(z) <= self._chunk_rows:
            return function(z)
        z = z.to(device, torch.float32 if device.type == "mps" else torch.float64)
        return torch.cat([function(chunk) for chunk in z.split(self._chunk_rows)]).cpu().double()

    def _shaped(self, blocks: list[Tensor]) -> np.ndarray:
        values = (blocks[0] if len(blocks) == 1 else torch.cat(blocks)).numpy()
        return values[:, 0] if self.flat else values
