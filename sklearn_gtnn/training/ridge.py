"""Weighted ridge regression with an intercept, and the choice of its penalty.

x is (rows, inputs), y is (rows, outputs), and the weights (rows,) count observations.
"""

import numpy as np
from sklearn.linear_model import RidgeCV, ridge_regression

_ALPHAS = np.logspace(-3, 5, 25)
_GROUP_FOLDS = 4


def ridge(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes (inputs, outputs) and intercepts that `Ridge` finds, without its slow checks."""
    x_mean, y_mean = (weight @ values / weight.sum() for values in (x, y))
    root = np.sqrt(weight)[:, None]
    slopes = ridge_regression(root * (x - x_mean), root * (y - y_mean), alpha, check_input=False)
    slopes = slopes.reshape(y.shape[1], -1).T
    return slopes, y_mean - x_mean @ slopes


def leave_one_out_errors(x: np.ndarray, y: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """Absolute errors (rows, outputs, alphas), with equal weights."""
    search = RidgeCV(alphas, store_cv_results=True).fit(x, y)
    return np.sqrt(search.cv_results_).reshape(*y.shape, -1)


def best_alpha(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray, groups: np.ndarray | None = None
) -> float:
    """By leave-one-out error or, if rows share `groups`, by folds that keep those whole."""
    if groups is None or len(np.unique(groups)) == len(groups):
        return float(RidgeCV(_ALPHAS).fit(x, y, weight).alpha_)
    errors = np.zeros(len(_ALPHAS))
    folds = np.unique(groups, return_inverse=True)[1] % _GROUP_FOLDS
    for test in (folds == fold for fold in np.unique(folds) if (folds != fold).any()):
        a, b = (v - np.average(v[~test], axis=0, weights=weight[~test]) for v in (x, y))
        root = np.sqrt(weight[~test, None])
        # One decomposition serves every alpha.
        left, values, right = np.linalg.svd(root * a[~test], full_matrices=False)
        rotated, projected = a[test] @ right.T, left.T @ (root * b[~test])
        for index, alpha in enumerate(_ALPHAS):
            predictions = rotated * (values / (values**2 + alpha)) @ projected
            errors[index] += weight[test] @ ((predictions - b[test]) ** 2).sum(1)
    return float(_ALPHAS[errors.argmin()])
