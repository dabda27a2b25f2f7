"""What users would otherwise pick to approximate a function, each at a given size."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy.interpolate import RBFInterpolator, make_lsq_spline
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

SCALE_FREE_KERNELS = ["linear", "thin_plate_spline", "cubic", "quintic"]
SHAPED_KERNELS = ["multiquadric", "inverse_multiquadric", "inverse_quadratic", "gaussian"]


class Peer(RegressorMixin, BaseEstimator):
    """`fit` sets `predictor_`, a function of X, and `n_params_`."""

    def __init__(self, size: int, option: Any = None) -> None:
        self.size = size
        self.option = option

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.predictor_(X)


class MLP(Peer):
    """Two tanh layers of `size` neurons, by L-BFGS with no penalty and no early halt."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "MLP":
        model = MLPRegressor(
            hidden_layer_sizes=(self.size, self.size),
            activation=self.option or "tanh",
            solver="lbfgs",
            alpha=0,
            tol=0,
            max_iter=3000,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.predictor_ = model.fit(X, y).predict
        self.n_params_ = sum(array.size for array in model.coefs_ + model.intercepts_)
        return self


class Boosting(Peer):
    """`size` trees, with binned or "exact" splits; a leaf and a threshold count as parameters."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Boosting":
        shared = {"learning_rate": min(1, 20 / self.size), "max_leaf_nodes": 31, "max_depth": None}
        model = HistGradientBoostingRegressor(max_iter=self.size, early_stopping=False, **shared)
        if self.option == "exact":
            model = GradientBoostingRegressor(n_estimators=self.size, random_state=0, **shared)
        self.predictor_ = model.fit(X, y).predict
        self.n_params_ = self.size * (2 * model.max_leaf_nodes - 1)
        return self


class Spline(Peer):
    """A least-squares cubic spline with `size` coefficients and even knots, in one dimension."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Spline":
        order = np.argsort(X[:, 0])
        knots = np.pad(np.linspace(X.min(), X.max(), self.size - 2), 3, mode="edge")
        spline = make_lsq_spline(X[order, 0], y[order], knots)
        self.predictor_ = lambda X: spline(X[:, 0])
        self.n_params_ = self.size
        return self


class Radial(Peer):
    """RBF interpolation of `size` rows; `option` is the kernel and its shape parameter."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "Radial":
        rows = np.linspace(0, len(X) - 1, min(self.size, len(X))).astype(int)
        kernel, epsilon = self.option or ("quintic", 1)
        self.predictor_ = RBFInterpolator(X[rows], y[rows], kernel=kernel, epsilon=epsilon)
        self.n_params_ = len(rows)
        return self


class GaussianProcess(Peer):
    """A squared-exponential process on `size` rows, with length scales by maximum likelihood."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "GaussianProcess":
        rows = np.linspace(0, len(X) - 1, min(self.size, len(X))).astype(int)
        scales = np.full(X.shape[1], 4 * len(rows) ** (-1 / X.shape[1]))
        kernel = ConstantKernel() * RBF(scales) + WhiteKernel(1e-3, (1e-10, 1))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.predictor_ = GaussianProcessRegressor(kernel).fit(X[rows], y[rows]).predict
        self.n_params_ = len(rows)
        return self


class KolmogorovArnold(Peer):
    """pykan, its grid refined in stages up to `size` intervals; "hidden" adds 2d + 1 nodes."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "KolmogorovArnold":
        from kan import KAN

        inputs, labels = torch.tensor(X).float(), torch.tensor(y[:, None]).float()
        data = {"train_input": inputs, "train_label": labels}
        data |= {"test_input": inputs[:10], "test_label": labels[:10]}
        hidden = [2 * X.shape[1] + 1] if self.option == "hidden" else []
        model = KAN([X.shape[1], *hidden, 1], grid=5, auto_save=False).speed()
        model.fit(data, steps=15)
        for grid in (grid for grid in (20, 50, 100, 400) if grid <= self.size):
            model.save_act = True
            model(inputs)
            model = model.refine(grid).speed()
            model.fit(data, steps=15)
        self.predictor_ = lambda X: model(torch.tensor(X).float()).detach().numpy()[:, 0]
        self.n_params_ = sum(p.numel() for p in model.parameters() if p.requires_grad)
        return self


def standardized(peer: Peer) -> Any:
    scaled = TransformedTargetRegressor(peer, transformer=StandardScaler())
    return make_pipeline(StandardScaler(), scaled)
