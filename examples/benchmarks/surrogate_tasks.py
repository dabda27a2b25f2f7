"""What people do with a surrogate besides predicting, with TTNNRegressor(random_state=0).

Errors are RMSEs over the target's deviation. The GP is that of `surrogates.py`.
"""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from harness import combinations, command_line, geometric_mean, run, timed
from scipy.stats import norm, qmc
from surrogate_functions import FUNCTIONS, branin, design
from surrogates import KERNELS, make_model

from sklearn_gtnn import TTNNRegressor

MEASUREMENTS = {
    "peak": (lambda x: np.exp(-(((x - 0.4) / 0.1) ** 2)), 1),
    "decay": (lambda x: np.exp(-4 * x), 1),
    "rational": (lambda x: x / (0.02 + x + 3 * x**2), 1),
    "surface": (lambda x, y: np.sin(3 * x) * np.exp(-2 * y) + x * y, 2),
}


def error(model, X: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((model.predict(X) - y) ** 2) / np.mean(y.var(axis=0))))


def gap(case: int, rng: np.random.Generator) -> dict:
    """The std in the middle of a third that is left out, over that at the training rows."""
    X = rng.uniform(-1, 1, (3 * case // 2, 1))
    X = X[np.abs(X[:, 0]) > 1 / 3]
    model = TTNNRegressor(random_state=0).fit(X, np.sin(5 * X[:, 0]) + np.abs(X[:, 0] - 0.7) ** 3)
    middle, rows = (model.predict(points, return_std=True)[1] for points in ([[0.0]], X))
    return {"ratio": middle[0] / rows.mean()}


def curves(case: int, rng: np.random.Generator) -> dict:
    points, t = rng.random((1200, 2)), np.linspace(0, 5, case)
    y = np.exp(-points[:, :1] * t) * np.cos((1 + 3 * points[:, 1:]) * t)
    model = TTNNRegressor(random_state=0)
    return {
        "seconds": timed(model.fit, points[:200], y[:200]),
        "error": error(model, points[200:], y[200:]),
    }


def gradients(case: str, rng: np.random.Generator) -> dict:
    X, y, *test = design(case, 10, int(rng.integers(1000)))
    function, steps = FUNCTIONS[case][0], np.diag(1e-5 * np.ptp(X, axis=0))
    slopes = np.column_stack(
        [(function(*(X + s).T) - function(*(X - s).T)) / (2 * s.sum()) for s in steps]
    )
    without = error(TTNNRegressor(random_state=0).fit(X, y), *test)
    ours = error(TTNNRegressor(random_state=0).fit(X, y, y_gradient=slopes), *test)
    kriging = error(make_model("kriging", X.shape[1]).fit(X, y, slopes), *test)
    return {"error": ours, "gain": without / ours, "kriging": kriging}


def decades(case: int, rng: np.random.Generator) -> dict:
    """A reaction's rate, which spans nine decades."""
    heat, energy, amount = (X := rng.uniform([300, 5e3, 0.1], [900, 8e3, 2], (case + 2000, 3))).T
    y = amount**1.5 * np.exp(-energy / heat * 0.96) / (1 + amount)
    model = TTNNRegressor(random_state=0).fit(X[:case], y[:case])
    misses = np.abs(model.predict(X[case:]) / y[case:] - 1)
    return {"median_error": float(np.median(misses)), "decades": float(np.ptp(np.log10(y)))}


def squares(case: str, rng: np.random.Generator) -> dict:
    X = (
        rng.uniform(-1, 1, (1000, 30))
        if case == "30 inputs"
        else np.array([*product([-1.0, 0, 1], repeat=4)])
    )
    X_test, model = rng.uniform(-1, 1, (2000, X.shape[1])), TTNNRegressor(random_state=0)
    return {"R2": model.fit(X, (X**2).sum(1)).score(X_test, (X_test**2).sum(1))}


def noisy(case: str, rng: np.random.Generator) -> dict:
    """With noise of a tenth of the deviation, over the better GP."""
    (function, n_inputs), ratios = MEASUREMENTS[case], []
    for n_rows in (25, 100, 300):
        X, X_test = rng.random((n_rows, n_inputs)), rng.random((2000, n_inputs))
        y = function(*X.T) + 0.1 * function(*X_test.T).std() * rng.normal(size=n_rows)
        ours, *peers = (
            error(make_model(name, n_inputs).fit(X, y), X_test, function(*X_test.T))
            for name in ("TTNN", *KERNELS)
        )
        ratios.append(ours / min(peers))
    return {"ratio": geometric_mean(ratios)}


def optimisation(case: str, rng: np.random.Generator) -> dict:
    """Branin's function, by expected improvement, from 10 runs to 25."""
    _, low, high = FUNCTIONS["branin"]
    X, seconds = qmc.scale(qmc.LatinHypercube(2, seed=rng).random(10), low, high), 0.0
    model = (
        TTNNRegressor(random_state=0, warm_start=True)
        if case == "TTNN, warm"
        else make_model(case, 2)
    )

    def add_a_run() -> np.ndarray:
        y, candidates = branin(*X.T), rng.uniform(low, high, (5000, 2))
        mean, deviation = model.fit(X, y).predict(candidates, return_std=True)
        z = (y.min() - mean) / deviation.clip(1e-12)
        return candidates[np.argmax(deviation * (z * norm.cdf(z) + norm.pdf(z)))]

    for _ in range(15):
        chosen: list = []
        seconds += timed(lambda: chosen.append(add_a_run()))  # noqa: B023
        X = np.vstack([X, *chosen])
    return {"regret": float(branin(*X.T).min() - 0.397887), "seconds": seconds}


# Each task's cases, and its number of seeds.
TASKS = {
    gap: ([30, 1000], 3),
    curves: ([150, 2000], 3),
    gradients: (["branin", "franke", "ishigami", "otl_circuit", "piston", "borehole"], 3),
    decades: ([90], 3),
    squares: (["30 inputs", "factorial"], 3),
    noisy: (list(MEASUREMENTS), 3),
    optimisation: (["TTNN", "TTNN, warm", "GP Matérn"], 10),
}
BY_NAME = {task.__name__: task for task in TASKS}


def measure(task: str, case: object, seed: int) -> dict:
    with warnings.catch_warnings(action="ignore"):
        return BY_NAME[task](case, np.random.default_rng(seed))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(BY_NAME))
    parser.add_argument("--seeds", nargs="+", type=int)
    arguments = parser.parse_args()
    for name in arguments.tasks:
        cases, n_seeds = TASKS[BY_NAME[name]]
        tasks = combinations(task=[name], case=cases, seed=arguments.seeds or range(n_seeds))
        results: pd.DataFrame = run("surrogate_tasks", measure, tasks, arguments)
        print(results.drop(columns="seed").groupby(["task", "case"]).median().to_string())


if __name__ == "__main__":
    main()
