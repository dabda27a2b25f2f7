"""A model with categories or dates as one torch module, for tracing."""

import copy
import math

import torch
from torch import Tensor, nn

from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.nn.scaling import with_trends_held
from sklearn_gtnn.preprocessing import calendar
from sklearn_gtnn.preprocessing.readers import Dates
from sklearn_gtnn.preprocessing.zones import Zone


class TableNetwork(nn.Module):
    """From cells (rows, columns) to what `predict` gives.

    The cells are as a `Schema` reads them, except that zoned dates are still in UTC.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        preprocessor = model.preprocessor
        parts = copy.deepcopy((preprocessor.inputs, model.network, preprocessor.outputs))
        self.inputs, self.network, self.outputs = parts
        self.encoder, self.trend_range = preprocessor.encoder, preprocessor.trend_range
        self.shifts, self.flat = model.unknowns.shifts, model.flat
        self.cpu().double().requires_grad_(False).eval()

    def forward(self, cells: Tensor) -> Tensor:
        cells = self._on_local_clocks(cells)
        z, limits = self.inputs(self._encoded(cells)), self.trend_range
        y = self.network(z) if limits is None else with_trends_held(self.network, z, *limits)
        y = self.outputs(y + (cells != cells).double() @ torch.tensor(self.shifts))
        return y[:, 0] if self.flat else y

    def _on_local_clocks(self, cells: Tensor) -> Tensor:
        readers = enumerate(self.encoder.schema.readers)
        zones = {i: r.zone for i, r in readers if isinstance(r, Dates) and any(r.zone.offsets)}
        if not zones:
            return cells
        columns = list(cells.split(1, 1))
        for index, zone in zones.items():
            columns[index] = columns[index] + _offsets_at(zone, columns[index])
        return torch.cat(columns, 1)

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


def _offsets_at(zone: Zone, instants: Tensor) -> Tensor:
    """As `Zone.offsets_at`. ONNX has no searchsorted, so the binary search is unrolled."""
    n_steps = len(zone.changes).bit_length()
    padding = [math.nan] * (2**n_steps - len(zone.changes))
    # No instant, not even an infinite one, compares as at or after NaN.
    changes = torch.tensor([*zone.changes, *padding], dtype=torch.float64)
    n_passed = torch.zeros_like(instants, dtype=torch.int64)
    for step in (2**power for power in reversed(range(n_steps))):
        n_passed = n_passed + step * (instants >= changes[n_passed + (step - 1)]).long()
    return torch.tensor(zone.offsets, dtype=torch.float64)[n_passed]


def _looked_up(table: Tensor, levels: Tensor) -> Tensor:
    """The last row is for NaN, and for levels out of range."""
    last = len(table) - 1
    return table[levels.masked_fill(~((levels >= 0) & (levels < last)), last).long()]
