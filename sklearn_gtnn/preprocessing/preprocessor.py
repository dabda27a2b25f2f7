"""The whole way from a table to the tensors that a network takes."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn.scaling import InputScaler, OutputScaler
from sklearn_gtnn.preprocessing import scaling
from sklearn_gtnn.preprocessing.columns import read_table, row_range
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.training.rows import Rows

# Rows are read and scaled about this many cells at a time.
_BLOCK_CELLS = 2**21
_BLOCK_ROWS = 2**16


@dataclass(frozen=True)
class Preprocessor:
    """Scalers stay on the CPU, in float64."""

    encoder: Encoder
    inputs: InputScaler
    outputs: OutputScaler

    @classmethod
    def fitted(
        cls, encoder: Encoder, samples: Samples, kind: scaling.Scaling, input_limit: float
    ) -> "Preprocessor":
        inputs = scaling.fit_input_scaler(samples, kind, input_limit)
        return cls(encoder, inputs, scaling.fit_output_scaler(samples, kind))

    def widened(self, samples: Samples, input_limit: float) -> "Preprocessor":
        """A copy whose bounds cover these samples too."""
        inputs, outputs = copy.deepcopy((self.inputs, self.outputs))
        scaling.widen_inputs(inputs, samples.x, input_limit)
        scaling.widen_outputs(outputs, samples.y)
        return replace(self, inputs=inputs, outputs=outputs)

    def features(self, table: Any) -> Iterator[Tensor]:
        """The table's rows in blocks, encoded but not scaled."""
        step = max(1, _BLOCK_CELLS // max(table.shape[1], len(self.inputs.center)))
        for start in range(0, table.shape[0], step):
            values = read_table(row_range(table, start, start + step), self.encoder.schema)
            yield torch.from_numpy(np.array(self.encoder.transform(values), order="C"))

    def rows(self, samples: Samples, n_members: int, dtype: torch.dtype, device: str) -> Rows:
        """Scale in float64, and only then cast. Every member gets the same weights."""
        blocks = torch.from_numpy(samples.x).split(_BLOCK_ROWS)
        x = torch.cat([self.inputs(block).to(dtype) for block in blocks])
        y = self.outputs.standardize(torch.from_numpy(samples.y)).to(dtype)
        weight = torch.from_numpy(samples.weight / samples.weight.sum()).to(dtype)
        x, y, weight = (tensor.to(device) for tensor in (x, y, weight))
        return Rows(x, y, weight[:, None].expand(n_members, -1, -1))

    def fences(self, samples: Samples, like: Tensor) -> tuple[Tensor, Tensor] | None:
        """Scaled bounds beyond which a target is suspect, if any target is."""
        low, high = scaling.target_fences(samples)
        if not ((samples.y < low) | (samples.y > high)).any():
            return None
        scaled = self.outputs.standardize(torch.from_numpy(np.stack([low, high]))).to(like)
        return scaled[0], scaled[1]
