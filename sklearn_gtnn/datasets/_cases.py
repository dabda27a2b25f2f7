"""Sampling of the paper's cases."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Literal

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from sklearn_gtnn.datasets import _targets

Sampling = Literal["auto", "random"]
Seed = int | np.random.RandomState | None


def make_oscillatory(
    n_samples: int = 20_000,
    *,
    n_features: int = 1,
    sampling: Sampling = "auto",
    noise: float = 0.0,
    random_state: Seed = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Case 1.1, sin(30πx) on [-1, 1], or case 1.2, sin(8π(‖x‖² - 1)) in the 5-D unit ball.

    Parameters
    ----------
    n_samples : int, default=20000
        Number of rows.
    n_features : {1, 5}, default=1
        Chooses the case.
    sampling : {"auto", "random"}, default="auto"
        "auto" is the paper's training set: a grid in one dimension, and uniform random points
        otherwise. "random" is uniform in any dimension, as its test sets are.
    noise : float, default=0.0
        Standard deviation of the Gaussian noise added to `y`.
    random_state : int, RandomState instance or None, default=None
        Seeds the points and the noise. The function itself is fixed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    """
    targets = {1: _targets.sine, 5: _targets.radial_sine}
    return _sample(targets, n_samples, n_features, sampling, noise, random_state, ball=True)


def make_shock_turbulence(
    n_samples: int = 2_000,
    *,
    sampling: Sampling = "auto",
    noise: float = 0.0,
    random_state: Seed = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Case 2: the density behind a shock that runs into a density wave, on [-1, 1].

    A reconstruction: the Titarev–Toro problem at t = 5, solved by WENO5 on 5,000 cells and
    interpolated linearly.

    Parameters
    ----------
    n_samples : int, default=2000
        Number of rows.
    sampling : {"auto", "random"}, default="auto"
        "auto" is the paper's training set: a grid in one dimension, and uniform random points
        otherwise. "random" is uniform in any dimension, as its test sets are.
    noise : float, default=0.0
        Standard deviation of the Gaussian noise added to `y`.
    random_state : int, RandomState instance or None, default=None
        Seeds the points and the noise. The function itself is fixed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    """
    targets = {1: _targets.shock_turbulence}
    return _sample(targets, n_samples, 1, sampling, noise, random_state)


def make_gaussian_peaks(
    n_samples: int = 20_000,
    *,
    n_features: int = 1,
    sampling: Sampling = "auto",
    noise: float = 0.0,
    random_state: Seed = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Case 3.1, seven Gaussians on [-1, 1], or case 3.2, ten on [-1, 1]².

    Case 3.2 is a reconstruction: the paper gives only the ranges of its constants.

    Parameters
    ----------
    n_samples : int, default=20000
        Number of rows.
    n_features : {1, 2}, default=1
        Chooses the case.
    sampling : {"auto", "random"}, default="auto"
        "auto" is the paper's training set: a grid in one dimension, and uniform random points
        otherwise. "random" is uniform in any dimension, as its test sets are.
    noise : float, default=0.0
        Standard deviation of the Gaussian noise added to `y`.
    random_state : int, RandomState instance or None, default=None
        Seeds the points and the noise. The function itself is fixed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    """
    targets = {1: _targets.peaks_1d, 2: _targets.peaks_2d}
    return _sample(targets, n_samples, n_features, sampling, noise, random_state)


def make_shock_waves(
    n_samples: int = 20_000,
    *,
    n_features: int = 1,
    sampling: Sampling = "auto",
    noise: float = 0.0,
    random_state: Seed = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Case 4.1, ten sharp pulses on [-1, 1], or case 4.2, such pulses under an envelope in 2-D.

    Both are reconstructions: the first pulse has height 1, and the starts are evenly spaced.

    Parameters
    ----------
    n_samples : int, default=20000
        Number of rows.
    n_features : {1, 2}, default=1
        Chooses the case.
    sampling : {"auto", "random"}, default="auto"
        "auto" is the paper's training set: a grid in one dimension, and uniform random points
        otherwise. "random" is uniform in any dimension, as its test sets are.
    noise : float, default=0.0
        Standard deviation of the Gaussian noise added to `y`.
    random_state : int, RandomState instance or None, default=None
        Seeds the points and the noise. The function itself is fixed.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    y : ndarray of shape (n_samples,)
    """
    targets = {1: _targets.pulses_1d, 2: _targets.pulses_2d}
    return _sample(targets, n_samples, n_features, sampling, noise, random_state)


def _sample(
    targets: dict[int, Callable],
    n_samples: int,
    n_features: int,
    sampling: Sampling,
    noise: float,
    random_state: Seed,
    *,
    ball: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(noise, "noise", Real, min_val=0)
    if n_features not in targets:
        raise ValueError(f"n_features must be one of {list(targets)}, got {n_features!r}.")
    if sampling not in ("auto", "random"):
        raise ValueError(f"sampling must be 'auto' or 'random', got {sampling!r}.")
    rng = check_random_state(random_state)
    if n_features == 1 and sampling == "auto":
        X = np.linspace(-1, 1, n_samples)[:, None]
    elif ball:
        X = rng.standard_normal((n_samples, n_features))
        radii = rng.uniform(size=(n_samples, 1)) ** (1 / n_features)
        X *= radii / np.linalg.norm(X, axis=1, keepdims=True)
    else:
        X = rng.uniform(-1, 1, (n_samples, n_features))
    return X, targets[n_features](X) + noise * rng.standard_normal(n_samples)
