"""Problems on which it isn't plain which method suits: designs of every kind, and real tables."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy import exp, sin, tanh
from scipy.stats import qmc
from shaped_functions import creases, shell
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from surrogate_functions import FUNCTIONS

#: Training inputs and targets, then test inputs and targets. A design's are without noise.
Problem = tuple


def _cube(function: Callable, n_inputs: int) -> tuple:
    return function, [-1] * n_inputs, [1] * n_inputs


_BOXES = FUNCTIONS | {
    "shell": _cube(shell, 5),
    "creases": _cube(creases, 4),
    "jump": _cube(lambda a, b, c, d: (a + b * c > 0.2) + 0.3 * sin(3 * d), 4),
    "fold": _cube(lambda *x: np.maximum(x[0] * x[1] + x[2], x[3] - x[4] ** 2) + abs(x[5]), 6),
    "front": _cube(lambda *x: tanh(20 * (x[0] + 0.5 * sin(2 * x[1]) - x[2] * x[3])) + x[4] / 2, 5),
    "spike": _cube(lambda *x: exp(-6 * np.linalg.norm(np.array(x) - 0.2, axis=0)), 4),
    "line": _cube(lambda *x: np.linspace(0.2, 1, 8) @ np.array(x), 8),
}


def design(
    name: str,
    n_rows: int,
    seed: int,
    noise: float = 0,
    repeats: int = 1,
    gaps: int = 0,
    levels: int = 0,
) -> Problem:
    """A Latin hypercube. `noise` is over the target's deviation, and `gaps` counts missing cells.

    With `levels`, the first input takes only that many values, and is given as their names.
    """
    function, low, high = _BOXES[name]
    rng = np.random.default_rng(seed)
    unit = qmc.LatinHypercube(len(low), seed=seed).random(n_rows).repeat(repeats, 0)
    unit = np.r_[unit, rng.random((2000, len(low)))]
    codes = (unit[:, 0] * levels).astype(int)
    if levels:
        unit[:, 0] = (codes + 0.5) / levels
    X = qmc.scale(unit, low, high)
    y, n_train = function(*X.T), n_rows * repeats
    y[:n_train] += noise * y.std() * rng.standard_normal(n_train)
    X[rng.integers(n_train, size=gaps), rng.integers(bool(levels), len(low), size=gaps)] = np.nan
    table = pd.DataFrame(X).add_prefix("x")
    if levels:
        table["x0"] = np.array(list("qwertyuiop"))[codes]
    return table[:n_train], y[:n_train], table[n_train:], y[n_train:]


def real_table(name: str, folder: Path, seed: int, n_rows: int = 20_000) -> Problem:
    if name == "diabetes":
        X, y = load_diabetes(return_X_y=True, as_frame=True)
    else:
        frame = pd.read_csv(next(folder.rglob(f"{name}.csv*")))
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    n_train = min(n_rows, int(0.8 * len(y)))
    X, X_test, y, y_test = train_test_split(X, y, train_size=n_train, random_state=seed)
    return X, y.to_numpy(), X_test[:5000], y_test.to_numpy()[:5000]


def _designs(kind: str, *rows: tuple) -> dict[str, tuple[str, Callable]]:
    def make(name: str, n_rows: int, options: dict, folder: Path, seed: int) -> Problem:
        return design(name, n_rows, seed, **options)

    def label(name: str, n_rows: int, options: dict) -> str:
        return " ".join([name, str(n_rows), *(f"{k}={v}" for k, v in options.items())])

    return {label(*row): (kind, partial(make, *row)) for row in rows}


def _tables(kind: str, *names: str, n_rows: int = 20_000) -> dict[str, tuple[str, Callable]]:
    suffix = f" {n_rows}" * (n_rows < 20_000)
    return {name + suffix: (kind, partial(real_table, name, n_rows=n_rows)) for name in names}


#: Each problem's kind, and a function of the folder of tables and a seed. The choice was tuned on
#: these.
DEVELOPED = {
    **_designs("exact", ("borehole", 40, {}), ("franke", 60, {}), ("piston", 1000, {})),
    **_designs(
        "noisy",
        ("reactor", 80, {"noise": 0.05}),
        ("duffing", 80, {"noise": 0.15}),
        ("friedman", 150, {"noise": 0.1}),
        ("cantilever", 50, {"noise": 0.2}),
        ("ishigami", 500, {"noise": 0.1}),
        ("otl_circuit", 2000, {"noise": 0.01}),
        ("line", 64, {"noise": 0.2}),
    ),
    **_designs(
        "replicated",
        ("branin", 20, {"noise": 0.1, "repeats": 10}),
        ("epidemic", 30, {"noise": 0.05, "repeats": 3}),
    ),
    **_designs(
        "tiny", ("currin", 8, {}), ("epidemic", 12, {"noise": 0.02}), ("wing_weight", 20, {})
    ),
    **_designs(
        "gaps or categories",
        ("reactor", 80, {"gaps": 1}),
        ("piston", 150, {"gaps": 20, "noise": 0.02}),
        ("predator_prey", 100, {"levels": 3}),
    ),
    **_designs(
        "sharp", ("shell", 3000, {}), ("jump", 1000, {}), ("creases", 400, {}), ("fold", 2000, {})
    ),
    **_tables("small table", "yacht", "concrete", "diabetes", "wine_red", "sacramento", "airfoil"),
    **_tables("small table", "abalone", "california", n_rows=100),
    **_tables("large table", "kin8nm", "power", "computers", "california"),
}
#: These were first run once it was settled.
KEPT_ASIDE = {
    **_designs("exact", ("drug_level", 50, {}), ("six_hump_camel", 300, {})),
    **_designs(
        "noisy",
        ("pendulum", 60, {"noise": 0.1}),
        ("heat_exchanger", 100, {"noise": 0.03}),
        ("flood", 700, {"noise": 0.2}),
    ),
    **_designs("replicated", ("pendulum", 25, {"noise": 0.15, "repeats": 4})),
    **_designs("tiny", ("six_hump_camel", 10, {}), ("flood", 14, {"noise": 0.05})),
    **_designs(
        "gaps or categories",
        ("drug_level", 120, {"gaps": 5}),
        ("heat_exchanger", 90, {"levels": 4, "noise": 0.05}),
    ),
    **_designs("sharp", ("front", 2000, {}), ("spike", 1500, {"noise": 0.02})),
    **_tables("small table", "energy", "fish", "saratoga"),
    **_tables("small table", "wages", n_rows=200),
    **_tables("large table", "protein", "houses"),
}
PROBLEMS = DEVELOPED | KEPT_ASIDE
