"""Samples, scaled and moved to the device once."""

import numpy as np
import torch

from sklearn_gtnn.estimators.samples import Samples, held_out_shares
from sklearn_gtnn.estimators.settings import Settings
from sklearn_gtnn.nn.scaling import InputScaler, OutputScaler
from sklearn_gtnn.training.rows import Rows

_BLOCK_ROWS = 2**16


def to_rows(
    samples: Samples, inputs: InputScaler, outputs: OutputScaler, settings: Settings
) -> Rows:
    """Scale in float64, and only then cast. Every member gets the same weights."""
    dtype, n_members = getattr(torch, settings.dtype), settings.shapes[0].n_members
    x = torch.cat(
        [inputs(block).to(dtype) for block in torch.from_numpy(samples.x).split(_BLOCK_ROWS)]
    )
    y = outputs.standardize(torch.from_numpy(samples.y)).to(dtype)
    weight = torch.from_numpy(samples.weight / samples.weight.sum()).to(dtype)
    x, y, weight = (tensor.to(settings.device) for tensor in (x, y, weight))
    return Rows(x, y, weight[:, None].expand(n_members, -1, -1))


def hold_out(
    rows: Rows, samples: Samples, fraction: float, team: int, rng: np.random.Generator
) -> tuple[Rows, Rows]:
    """Training rows and validation rows. Each `team` of members in turn holds out its own."""
    n_members = len(rows.weight)
    by_team = torch.from_numpy(held_out_shares(samples, n_members // team, fraction, rng))
    shares = by_team.to(rows.x).repeat_interleave(team, 0)[..., None]
    train = Rows(rows.x, rows.y, rows.weight * (1 - shares))
    validation = Rows(rows.x, rows.y, rows.weight * shares)
    if n_members == 1:
        return train.member(0).normalized(), validation.member(0).normalized()
    # The members with fewer rows are padded with rows of no weight.
    n_held = int((shares > 0).sum(1).max())
    index = torch.stack([share.flatten().topk(n_held).indices for share in shares])
    weight = validation.weight.gather(1, index[..., None])
    return train.normalized(), Rows(rows.x[index], rows.y[index], weight, team).normalized()
