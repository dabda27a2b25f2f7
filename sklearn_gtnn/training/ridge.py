"""A linear start for the path that skips the hidden layers."""

import numpy as np
import torch
from sklearn.linear_model import Ridge, RidgeCV
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.pace import FLOPS
from sklearn_gtnn.training.rows import Rows

_MAX_ROWS = 20_000
_ALPHAS = np.logspace(-3, 5, 25)
_GROUP_FOLDS = 4
# The passes of rows·inputs·min(rows, inputs) that choosing alpha takes.
_SEARCH_PASSES = 20


@torch.no_grad()
def start_from_ridge(
    network: Network, rows: Rows, fences: tuple[Tensor, Tensor] | None, seconds: float
) -> None:
    """Make each member the ridge regression of its own rows, or of as many as time allows.

    The hidden layers then learn only what a line misses. Where that is nothing, early stopping
    leaves the line.
    """
    assert network.skip is not None
    n_rows, n_inputs = min(len(rows), _MAX_ROWS), rows.x.shape[1]
    passes = _SEARCH_PASSES + 2 * len(rows.weight)
    while n_rows > 100 and passes * n_rows * n_inputs * min(n_rows, n_inputs) > seconds * FLOPS:
        n_rows //= 2
    rows = rows.thinned(n_rows)
    # A suspect target is drawn in to its fence.
    targets = rows.y if fences is None else rows.y.clamp(*fences)
    x, y, weights = (
        tensor.cpu().double().numpy() for tensor in (rows.x, targets, rows.weight[..., 0])
    )
    weights = weights * len(x)
    used = weights.sum(0) > 0
    if used.sum() < 3:
        return
    if rows.groups is None:
        alpha = RidgeCV(_ALPHAS).fit(x[used], y[used], weights.mean(0)[used]).alpha_
    else:
        alpha = _alpha_by_groups(x, y, weights.mean(0), rows.groups.cpu().numpy())
    for member, weight in enumerate(weights):
        line = Ridge(alpha).fit(x, y, weight + 1e-12)
        network.skip.weight[member] = torch.tensor(line.coef_.reshape(y.shape[1], -1).T)
        if network.output.bias is not None:
            network.output.bias[member] = torch.tensor(line.intercept_)


def _alpha_by_groups(x: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: np.ndarray) -> float:
    """By cross-validation. One decomposition of a fold serves every alpha."""
    errors, weight = np.zeros(len(_ALPHAS)), weight + 1e-12
    folds = np.unique(groups, return_inverse=True)[1] % _GROUP_FOLDS
    for test in (folds == fold for fold in np.unique(folds) if (folds != fold).any()):
        a, b = (v - np.average(v[~test], axis=0, weights=weight[~test]) for v in (x, y))
        root = np.sqrt(weight[~test, None])
        left, values, right = np.linalg.svd(root * a[~test], full_matrices=False)
        rotated, projected = a[test] @ right.T, left.T @ (root * b[~test])
        for index, alpha in enumerate(_ALPHAS):
            predictions = rotated * (values / (values**2 + alpha)) @ projected
            errors[index] += weight[test] @ ((predictions - b[test]) ** 2).sum(1)
    return float(_ALPHAS[errors.argmin()])
