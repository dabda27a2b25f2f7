"""The paper's seven targets. Each maps points (rows, features) to values (rows,)."""

from importlib.resources import files

import numpy as np
from scipy.special import expit


def sine(X: np.ndarray) -> np.ndarray:
    return np.sin(30 * np.pi * X[:, 0])


def radial_sine(X: np.ndarray) -> np.ndarray:
    return np.sin(8 * np.pi * ((X**2).sum(axis=1) - 1))


def shock_turbulence(X: np.ndarray) -> np.ndarray:
    with (files(__package__) / "shock_turbulence.npy").open("rb") as file:
        density = np.load(file)
    centres = (2 * np.arange(len(density)) + 1) / len(density) - 1
    return np.interp(X[:, 0], centres, density)


def peaks_1d(X: np.ndarray) -> np.ndarray:
    amplitudes = np.array([1.00, 1.10, 1.20, 0.90, 0.88, 0.92, 0.1])
    widths = np.array([0.030, 0.032, 0.030, 0.024, 0.027, 0.025, 0.6])
    centres = np.array([-0.90, -0.52, -0.16, 0.02, 0.38, 0.82, 0.85])
    return _gaussians(X, amplitudes, widths, centres[:, None])


def peaks_2d(X: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    amplitudes = rng.uniform(0.85, 1.35, 10)
    widths = rng.uniform(0.11, 0.20, 10)
    return _gaussians(X, amplitudes, widths, rng.uniform(-0.92, 0.92, (10, 2)))


def pulses_1d(X: np.ndarray) -> np.ndarray:
    plateau, decay, gate = 0.08, 0.045, 3e-3
    t = _since_pulse_starts(X[:, 0], plateau + decay, gate)
    u = np.clip((t - plateau) / decay, 0, 1)
    smoothstep = 6 * u**5 - 15 * u**4 + 10 * u**3
    return _pulse_train(t, 1 - smoothstep, plateau=plateau, decay=decay, rise=5e-4, gate=gate)


def pulses_2d(X: np.ndarray) -> np.ndarray:
    plateau, decay, gate = 0.08, 0.06, 4e-3
    t = _since_pulse_starts(X[:, 0], plateau + decay, gate)
    drop = expit((t - plateau - 0.2 * decay) / 3e-3)
    train = _pulse_train(t, 1 - drop, plateau=plateau, decay=decay, rise=1e-3, gate=gate)
    envelope = 0.2 + 0.8 * np.exp(-((X[:, 1] / 0.5) ** 2))
    return envelope * train * (1 - expit((X[:, 0] - 1 + _buffer(gate)) / gate))


def _gaussians(
    X: np.ndarray, amplitudes: np.ndarray, widths: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    squared_distances = ((X[:, None, :] - centres) ** 2).sum(axis=2)
    return np.exp(-squared_distances / (2 * widths**2)) @ amplitudes


def _buffer(gate: float) -> float:
    return max(0.02, 12 * gate)


def _since_pulse_starts(x: np.ndarray, length: float, gate: float) -> np.ndarray:
    return x[:, None] - np.linspace(-1 + _buffer(gate), 1 - _buffer(gate) - length, 10)


def _pulse_train(
    t: np.ndarray, tail: np.ndarray, *, plateau: float, decay: float, rise: float, gate: float
) -> np.ndarray:
    """Equations 4.11 and 4.12, which differ in the `tail` that follows the plateau."""
    past_plateau = expit((t - plateau) / gate)
    before_end = 1 - expit((t - plateau - decay) / gate)
    pulses = expit(t / rise) * (1 - past_plateau) + past_plateau * before_end * tail
    return pulses @ 0.8 ** np.arange(t.shape[1])
