"""Which rows each member validates on."""

import numpy as np
import torch

from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.training.rows import Rows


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


def held_out_shares(
    samples: Samples, n_members: int, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """(members, rows): the share of each row's weight that each member validates on.

    A row's observations lie evenly around a circle, from a random start. Each member takes its
    own arc, so members hold out different rows.
    """
    n_rows, count = len(samples), samples.count
    fraction = float(np.clip(fraction, 1 / n_rows, 1 - 1 / n_rows))
    # In units of 1 / n_rows of the circle, which keeps the arcs' ends exact.
    starts, length = rng.permutation(n_rows) + 0.5, round(fraction * n_rows)
    shares = np.empty((n_members, n_rows), dtype=np.float32)
    for member in range(n_members):
        first = member * n_rows // n_members
        ends = (np.floor((edge * count - starts) / n_rows) for edge in (first + length, first))
        shares[member] = np.subtract(*ends) / count
    return shares
