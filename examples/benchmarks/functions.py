"""The benchmarks' functions: the paper's seven cases, and standard test functions."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt

from sklearn_gtnn import datasets

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

CASES: dict[str, Callable] = {
    "1.1": datasets.make_oscillatory,
    "1.2": partial(datasets.make_oscillatory, n_features=5),
    "2": datasets.make_shock_turbulence,
    "3.1": datasets.make_gaussian_peaks,
    "3.2": partial(datasets.make_gaussian_peaks, n_features=2),
    "4.1": datasets.make_shock_waves,
    "4.2": partial(datasets.make_shock_waves, n_features=2),
}


def doppler(x):
    return sqrt(x * (1 - x)) * sin(2.1 * pi / (x + 0.05))


def gramacy_lee(x):
    return sin(10 * pi * x) / (2 * x) + (x - 1) ** 4


def franke(x, y):
    x, y = 9 * x, 9 * y
    return (
        0.75 * exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def ackley(x, y):
    cone = -20 * exp(-0.2 * sqrt((x**2 + y**2) / 2))
    return cone - exp((cos(2 * pi * x) + cos(2 * pi * y)) / 2) + 20 + np.e


def ishigami(x, y, z):
    return sin(x) + 7 * sin(y) ** 2 + 0.1 * z**4 * sin(x)


def hartmann(*x):
    steepness = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    centres = np.array(
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    )
    offsets = np.stack(x, axis=1)[:, None] - 1e-4 * centres
    return -exp(-(steepness * offsets**2).sum(axis=2)) @ np.array([1, 1.2, 3, 3.2])


def piston(mass, area, volume, spring, pressure, ambient, filling):
    force = pressure * area + 19.62 * mass - spring * volume / area
    gas = pressure * volume / filling * ambient
    stroke = area / (2 * spring) * (sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * pi * sqrt(mass / (spring + area**2 * gas / stroke**2))


def borehole(radius, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity):
    spread = log(reach / radius)
    drag = 2 * length * upper_flow / (spread * radius**2 * conductivity) + upper_flow / lower_flow
    return 2 * pi * upper_flow * (upper_head - lower_head) / (spread * (1 + drag))


def friedman(a, b, c, d, e, *irrelevant):
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def wing_weight(area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint):
    slant = cos(np.radians(sweep))
    shape = (aspect / slant**2) ** 0.6 * taper**0.04 * (100 * thickness / slant) ** -0.3
    loading = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loading + area * paint


# Each function, with the lower and the upper corner of its box.
STANDARD: dict[str, tuple[Callable, list[float], list[float]]] = {
    "doppler": (doppler, [0], [1]),
    "gramacy_lee": (gramacy_lee, [0.5], [2.5]),
    "franke": (franke, [0, 0], [1, 1]),
    "ackley": (ackley, [-4, -4], [4, 4]),
    "ishigami": (ishigami, [-pi] * 3, [pi] * 3),
    "hartmann": (hartmann, [0] * 3, [1] * 3),
    "piston": (
        piston,
        [30, 0.005, 0.002, 1000, 90_000, 290, 340],
        [60, 0.020, 0.010, 5000, 110_000, 296, 360],
    ),
    "borehole": (
        borehole,
        [0.05, 100, 63_070, 990, 63.1, 700, 1120, 9855],
        [0.15, 50_000, 115_600, 1110, 116, 820, 1680, 12_045],
    ),
    "friedman": (friedman, [0] * 10, [1] * 10),
    "wing_weight": (
        wing_weight,
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    ),
}


def load(name: str, n_rows: int | None = None) -> Split:
    """Training points and values, then 10,000 test points and values."""
    if name in CASES:
        size = {"n_samples": n_rows} if n_rows else {}
        test = CASES[name](10_000, sampling="random", random_state=1)
        return *CASES[name](random_state=0, **size), *test
    function, low, high = STANDARD[name]
    X = np.random.default_rng(0).uniform(low, high, (n_rows or 5000, len(low)))
    X_test = np.random.default_rng(1).uniform(low, high, (10_000, len(low)))
    return X, function(*X.T), X_test, function(*X_test.T)
