"""A model with categories or dates as one torch module, for tracing."""

import copy
import math

import torch
from torch import Tensor, nn

from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.nn.scaling import with_trends_held
from sklearn_gtnn.preprocessing import calendar


class TableNetwork(nn.Module):
    """From cells as a `Schema` reads them (rows, columns) to what `predict` gives."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        preprocessor = model.preprocessor
        parts = copy.deepcopy((preprocessor.inputs, model.network, preprocessor.outputs))
        self.inputs, self.network, self.outputs = parts
        self.encoder, self.trend_range = preprocessor.encoder, preprocessor.trend_range
        self.shifts, self.flat = model.unknowns.shifts, model.flat
        self.cpu().double().requires_grad_(False).eval()

    def forward(self, cells: Tensor) -> Tensor:
        z, limits = self.inputs(self._encoded(cells)), self.trend_range
        y = self.network(z) if limits is None else with_trends_held(self.network, z, *limits)
        y = self.outputs(y + (cells != cells).double() @ torch.tensor(self.shifts))
        return y[:, 0] if self.flat else y

    def _encoded(self, cells: Tensor) -> Tensor:
        """As `Encoder.transform`."""
        encoder, columns = self.encoder, cells.split(1, 1)

        # A traced Python number would be rounded to float32.
        def exact(value: float) -> Tensor:
            return torch.tensor([value], dtype=torch.float64)

        spans = (map(exact, encoder.spans.get(column, (0, 1))) for column in encoder.numeric)
        pairs = zip(encoder.numeric, spans, strict=True)
        features = [(columns[column] - middle) / half for column, (middle, half) in pairs]
        for column, period in encoder.cycles:
            turns = columns[column] / exact(period)
            angle = exact(2 * math.pi) * (turns - turns.floor())
            features += [angle.sin(), angle.cos()]
        for effect in encoder.effects:
            given = cells[:, effect.column]
            levels = calendar.PARTS[effect.part](given) if effect.part else given
            features.append(_looked_up(torch.tensor(effect.table), levels - effect.first))
        for column, table in encoder.indicators.items():
            features.append(_looked_up(torch.tensor(table), cells[:, column]))
        whole = torch.cat(features, 1)
        return torch.cat([whole, whole[:, encoder.tailed]], 1) if encoder.tailed else whole


def _looked_up(table: Tensor, levels: Tensor) -> Tensor:
    """The last row is for NaN, and for levels out of range."""
    last = len(table) - 1
    return table[levels.masked_fill(~((levels >= 0) & (levels < last)), last).long()]
