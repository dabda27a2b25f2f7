"""Smooth and sharp functions on [-1, 1]ᵈ. None is a case of the paper's, or in `functions.py`."""

from collections.abc import Callable

import numpy as np
from numpy import cos, exp, pi, sin, sqrt, tanh
from scipy.special import j0


def steps(x):
    return tanh(150 * (x + 0.55)) - 0.6 * tanh(400 * (x - 0.1)) + abs(x - 0.6) + 0.3 * sin(5 * x)


def peaks(x, y):
    x, y = 3 * x, 3 * y
    hills = 3 * (1 - x) ** 2 * exp(-(x**2) - (y + 1) ** 2) - exp(-((x + 1) ** 2) - y**2) / 3
    return hills - 10 * (x / 5 - x**3 - y**5) * exp(-(x**2) - y**2)


def gyroid(x, y, z):
    return sin(3 * x) * cos(3 * y) + sin(3 * y) * cos(3 * z) + exp(x * z) / 2


def park(*x):
    a, b, c, d = (np.array(x) + 1.1) / 2.1
    return a / 2 * (sqrt(1 + (b + c**2) * d / a**2) - 1) + (a + 3 * d) * exp(1 + sin(c))


def shell(*x):
    radius = np.linalg.norm(np.array(x) - 0.2, axis=0)
    return tanh(10 * (radius - 1.3)) + 0.3 * x[0]


def corner_peak(*x):
    return (1 + np.linspace(0.1, 0.6, len(x)) @ (np.array(x) + 1) / 2) ** -4 + 0.02 * x[0] * x[1]


def robot_arm(*x):
    lengths, angles = (np.array(x[:4]) + 2) / 3, np.cumsum(pi / 3 * np.array(x[4:]), axis=0)
    return np.hypot((lengths * cos(angles)).sum(0), (lengths * sin(angles)).sum(0))


def creases(*x):
    return exp(-(0.6 ** np.arange(len(x))) @ abs(np.array(x) - 0.2))


# Each function, with its number of inputs.
SMOOTH: dict[str, tuple[Callable, int]] = {
    "runge": (lambda x: 1 / (1 + 100 * x**2) + 0.5 / (1 + 900 * (x - 0.6) ** 2), 1),
    "bessel": (lambda x: j0(30 * (x + 1)), 1),
    "peaks": (peaks, 2),
    "gyroid": (gyroid, 3),
    "park": (park, 4),
    "corner_peak": (corner_peak, 6),
    "robot_arm": (robot_arm, 8),
}
SHARP: dict[str, tuple[Callable, int]] = {
    "steps": (steps, 1),
    "wavy_front": (lambda x, y: tanh(25 * (y - 0.4 * sin(3 * x))), 2),
    "cones": (lambda x, y: np.minimum(np.hypot(x - 0.4, y), 0.3 + np.hypot(x + 0.5, y - 0.3)), 2),
    "shell": (shell, 5),
    "creases": (creases, 10),
}
# Functions of a distance, for which a deep network has a start of its own.
ROUND: dict[str, tuple[Callable, int]] = {
    "ripples": (lambda *x: cos(9 * np.linalg.norm(np.array(x) - 0.3, axis=0)), 3),
    "halo": (lambda *x: exp(-30 * (np.linalg.norm(x, axis=0) - 1.1) ** 2), 4),
    "diffraction": (lambda *x: np.sinc(3 * np.linalg.norm(np.array(x) + 0.1, axis=0)), 6),
}
FUNCTIONS = SMOOTH | SHARP | ROUND
