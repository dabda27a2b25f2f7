"""A linear start for the path that skips the hidden layers."""

import numpy as np
import torch
from sklearn.linear_model import Ridge, RidgeCV
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.rows import Rows

_MAX_ROWS = 20_000


@torch.no_grad()
def start_from_ridge(network: Network, rows: Rows, fences: tuple[Tensor, Tensor] | None) -> None:
    """Make each member the ridge regression of its own rows.

    The hidden layers then learn only what a line misses. Where that is nothing, early stopping
    leaves the line.
    """
    assert network.skip is not None
    rows = rows.thinned(_MAX_ROWS)
    x, y, weights = (
        tensor.cpu().double().numpy() for tensor in (rows.x, rows.y, rows.weight[..., 0])
    )
    weights = weights * len(x)
    if fences is not None:
        suspect = (rows.y != rows.y.clamp(*fences)).any(1).cpu().numpy()
        weights = weights / np.where(suspect, 1 + 2 * np.abs(y).max(1), 1)
    used = weights.sum(0) > 0
    if used.sum() < 3:
        return
    search = RidgeCV(np.logspace(-3, 5, 25)).fit(x[used], y[used], weights.mean(0)[used])
    for member, weight in enumerate(weights):
        line = Ridge(search.alpha_).fit(x, y, weight + 1e-12)
        network.skip.weight[member] = torch.tensor(line.coef_.reshape(y.shape[1], -1).T)
        if network.output.bias is not None:
            network.output.bias[member] = torch.tensor(line.intercept_)
