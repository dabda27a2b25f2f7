"""A linear start for the path that skips the hidden layers."""

import numpy as np
import torch
from sklearn.linear_model import Ridge, RidgeCV, ridge_regression

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.losses import Loss, SquaredError
from sklearn_gtnn.training.pace import FLOPS
from sklearn_gtnn.training.rows import Rows

_MAX_ROWS = 20_000
_ALPHAS = np.logspace(-3, 5, 25)
_GROUP_FOLDS = 4
# The passes of rows·inputs·min(rows, inputs) that choosing alpha takes.
_SEARCH_PASSES = 20
# Of iteratively reweighted least squares, for any loss but the squared error.
_REWEIGHTINGS = 4


@torch.no_grad()
def start_from_ridge(network: Network, rows: Rows, loss: Loss, seconds: float) -> None:
    """Make each member the ridge regression of its own rows, or of as many as time allows.

    The hidden layers then learn only what a line misses. Where that is nothing, early stopping
    leaves the line.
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
        line = _best_line(x, y, shares.mean(0) * importance, groups)
        outputs = rows.y.new_tensor(line.predict(x)).view_as(rows.y)
        outputs += (offsets := loss.offsets(outputs, rows))
    alpha, weights = getattr(line, "alpha_", None) or line.alpha, shares * importance + 1e-12
    for member, weight in enumerate(weights):
        # The members of a team have the same rows.
        if member == 0 or (weight != weights[member - 1]).any():
            slopes, intercept = _line(x, y, weight, alpha)
        network.skip.weight[member] = torch.tensor(slopes)
        if network.output.bias is not None:
            network.output.bias[member] = offsets.new_tensor(intercept) + offsets


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().double().numpy()


def _line(x: np.ndarray, y: np.ndarray, weight: np.ndarray, alpha: float) -> list[np.ndarray]:
    """As `Ridge`'s slopes and intercept. On a small table, its checks take most of its time."""
    x_mean, y_mean = (weight @ values / weight.sum() for values in (x, y))
    root = np.sqrt(weight)[:, None]
    slopes = ridge_regression(root * (x - x_mean), root * (y - y_mean), alpha, check_input=False)
    slopes = slopes.reshape(y.shape[1], -1).T
    return [slopes, y_mean - x_mean @ slopes]


def _best_line(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None
) -> Ridge | RidgeCV:
    line = RidgeCV(_ALPHAS) if groups is None else Ridge(_alpha_by_groups(x, y, weight, groups))
    return line.fit(x, y, weight + 1e-12)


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
