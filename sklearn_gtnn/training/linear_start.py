"""A linear start for the path that skips the hidden layers."""

import numpy as np
import torch

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.losses import Loss, SquaredError
from sklearn_gtnn.training.pace import FLOPS
from sklearn_gtnn.training.ridge import best_alpha, ridge
from sklearn_gtnn.training.rows import Rows

_MAX_ROWS = 20_000
# Choosing alpha costs about this many times rows·inputs·min(rows, inputs).
_SEARCH_PASSES = 20
# Steps of iteratively reweighted least squares, for any loss but the squared error.
_REWEIGHTINGS = 4


@torch.no_grad()
def start_from_ridge(network: Network, rows: Rows, loss: Loss, seconds: float) -> None:
    """Make each member the ridge regression of its own rows, or of as many as time allows.

    The hidden layers then learn only what a line misses. If it misses nothing, early stopping
    keeps the line.
    """
    assert network.skip is not None
    n_rows, n_inputs = min(len(rows), _MAX_ROWS), rows.x.shape[1]
    n_reweightings = 0 if isinstance(loss, SquaredError) else _REWEIGHTINGS
    passes = _SEARCH_PASSES * (1 + n_reweightings) + 2 * len(rows.weight)
    while n_rows > 100 and passes * n_rows * n_inputs * min(n_rows, n_inputs) > seconds * FLOPS:
        n_rows //= 2
    rows = rows.thinned(n_rows)
    rows = rows.take(rows.weight.sum(0)[:, 0] > 0)
    if len(rows) < 3:
        return
    x, shares = _array(rows.x), _array(rows.weight[..., 0]) * len(rows)
    groups = None if rows.groups is None else rows.groups.cpu().numpy()
    outputs = loss.first_outputs(rows.y)
    for _ in range(1 + n_reweightings):
        y, importance = map(_array, loss.linearized(outputs, rows.y))
        # The outputs share their weights, so that one factorisation serves them all.
        importance = importance.mean(1) / importance.mean()
        weight = shares.mean(0) * importance + 1e-12
        slopes, intercept = ridge(x, y, weight, alpha := best_alpha(x, y, weight, groups))
        outputs = rows.y.new_tensor(x @ slopes + intercept)
        outputs += (offsets := loss.offsets(outputs, rows))
    weights = shares * importance + 1e-12
    for member, weight in enumerate(weights):
        # The members of a team have the same rows.
        if member == 0 or (weight != weights[member - 1]).any():
            slopes, intercept = ridge(x, y, weight, alpha)
        # A fixed slope would keep a constrained input's effect from ever levelling off.
        network.skip.weight[member] = torch.tensor(slopes[network.architecture.free_inputs])
        if network.output.bias is not None:
            network.output.bias[member] = offsets.new_tensor(intercept) + offsets


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()
