"""Many rows, many columns, refusals, and searches. Each measure runs in a process of its own.

Memory is read from the operating system, so this needs Linux.
"""

import gc
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from harness import combinations, command_line, run, timed
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.model_selection import GridSearchCV

import sklearn_gtnn
from sklearn_gtnn import CTNNRegressor, FNNRegressor, GTNNRegressor, QTNNRegressor


def megabytes(field: str = "VmRSS") -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def rows(n: int) -> dict:
    imports = megabytes()
    X, y = make_friedman1(n, n_features=20, noise=1, random_state=0)
    model = QTNNRegressor(random_state=0)
    fit_seconds, fit_peak = timed(model.fit, X, y), megabytes("VmHWM") - imports
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    before = megabytes()
    predict_seconds = timed(model.predict, X)
    return {
        "fit_seconds": fit_seconds,
        "fit_peak_mb": fit_peak,
        "data_mb": X.nbytes / 1e6,
        "predict_seconds": predict_seconds,
        "predict_peak_mb": megabytes("VmHWM") - before,
        "test_r2": model.score(*make_friedman1(10_000, n_features=20, noise=1, random_state=1)),
    }


def threads() -> dict:
    X, y = make_friedman1(100_000, n_features=20, noise=1, random_state=0)
    seconds, predictions = {1: [], 2: []}, {}
    for turn, n_threads in enumerate([1, 2] * 2):
        torch.set_num_threads(n_threads)
        model = QTNNRegressor(random_state=0)
        # A process remembers what it found of a table's noise, so each turn has its own unit of y.
        seconds[n_threads].append(timed(model.fit, X, y * 2**turn))
        predictions[n_threads] = model.predict(X[:100]) / 2**turn
    one, two = map(min, seconds.values())
    return {"seconds": one, "speedup": one / two, "same": np.array_equal(*predictions.values())}


def columns(model: str) -> dict:
    X, y = make_friedman1(2000, n_features=2000, noise=1, random_state=0)
    estimator = getattr(sklearn_gtnn, f"{model}Regressor")(random_state=0)
    seconds = timed(estimator.fit, X[:1500], y[:1500])
    return {
        "seconds": seconds,
        "peak_mb": megabytes("VmHWM"),
        "test_r2": estimator.score(X[1500:], y[1500:]),
        "r2_on_the_five": estimator.fit(X[:1500, :5], y[:1500]).score(X[1500:, :5], y[1500:]),
    }


def limited(data: str, preset: str) -> dict:
    """With max_time=1. The time to read the data is part of it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3000) if data == "3,000 columns" else (500, 5))
    y = X[:, 0] if data == "3,000 columns" else np.sin(X @ rng.normal(size=(5, 500)) / 2)
    imports, model = megabytes(), QTNNRegressor(preset=preset, max_time=1, random_state=0)
    Path("/proc/self/clear_refs").write_text("5")
    return {"seconds": timed(model.fit, X, y), "peak_mb": megabytes("VmHWM") - imports}


def refusals() -> dict:
    X = np.random.default_rng(0).normal(size=(500, 5000))
    requests = {
        "full_q": (CTNNRegressor(rank="full"), X),
        "lm": (FNNRegressor(solver="lm", width=1000, depth=3), X[:, :5]),
        "width": (QTNNRegressor(width=10**9), X[:, :5]),
    }
    seconds = {}
    for name, (model, inputs) in requests.items():
        start = time.perf_counter()
        with suppress(ValueError):
            model.fit(inputs, X[:, 0])
            raise RuntimeError(f"{name} wasn't refused")
        seconds[name] = time.perf_counter() - start
    return seconds


def parallel_search() -> dict:
    X, y = load_diabetes(return_X_y=True)
    model, grid = (
        GTNNRegressor(preset="table", random_state=0),
        sklearn_gtnn.architecture_grid(2000),
    )
    seconds, scores = {}, {}
    for n_jobs in (1, 2):
        search = GridSearchCV(model, grid, cv=5, n_jobs=n_jobs, refit=False)
        cold = timed(search.fit, X, y)  # with the workers' start and imports
        seconds[n_jobs], scores[n_jobs] = (
            (cold, timed(search.fit, X, y)),
            search.cv_results_["mean_test_score"],
        )
    cold, warm = np.divide(seconds[1], seconds[2])
    return {
        "first_speedup": cold,
        "second_speedup": warm,
        "same": bool((scores[1] == scores[2]).all()),
    }


def leak() -> dict:
    X, y = load_diabetes(return_X_y=True)
    sizes = []
    for seed in range(220):
        options = {"preset": "table", "width": 16, "n_iter_no_change": 1, "tol": 0.5}
        QTNNRegressor(random_state=seed, **options).fit(X, y).predict(X)
        if seed in (19, 219):
            gc.collect()
            sizes.append(megabytes())
    return {"growth_over_200_fits_mb": sizes[1] - sizes[0]}


TASKS = [
    *({"measure": "rows", "n": n} for n in (100_000, 1_000_000)),
    *({"measure": "columns", "model": name} for name in ("QTNN", "CTNN", "TTNN", "FNN")),
    *combinations(
        measure=["limited"], data=["3,000 columns", "500 outputs"], preset=["table", "function"]
    ),
    *({"measure": name} for name in ("threads", "refusals", "leak", "parallel_search")),
]

if __name__ == "__main__":
    measures = {
        m.__name__: m for m in (rows, threads, columns, limited, refusals, leak, parallel_search)
    }
    parser = command_line(__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    arguments = parser.parse_args()
    for task in TASKS:
        if task["measure"] in arguments.only:
            results = run(
                "scale", lambda measure, **size: measures[measure](**size), [task], arguments
            )
            print(results.round(2).to_string(index=False))
