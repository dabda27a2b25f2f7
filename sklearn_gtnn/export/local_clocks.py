"""The part of reading a date that an ONNX graph has to do itself."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sklearn_gtnn.preprocessing.readers import Dates, Reader
from sklearn_gtnn.preprocessing.zones import Zone


class LocalClocks(nn.Module):
    """Moves the zoned dates among cells (rows, columns) from Unix time to their zone's clock."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        super().__init__()
        self.zones = {
            i: r.zone for i, r in enumerate(readers) if isinstance(r, Dates) and any(r.zone.offsets)
        }

    def forward(self, cells: Tensor) -> Tensor:
        if not self.zones:
            return cells
        columns = list(cells.split(1, 1))
        for index, zone in self.zones.items():
            columns[index] = columns[index] + _offsets_at(zone, columns[index])
        return torch.cat(columns, 1)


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
