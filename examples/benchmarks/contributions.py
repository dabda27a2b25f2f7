"""`predict_contributions` against Shapley values over all training rows, and against shap.

Each model is a default `QTNNRegressor`, fitted to 80% of the rows, and 12 of the others are
explained. An error is the root mean square difference from the reference, over the standard
deviation of the reference's values. The reference is shap's `ExactExplainer` with every training
row as background. Where that takes too long, each training row is walked in random orders of its
own, which is unbiased; `noise` is then the reference's own error, which the errors include.

The peer is `shap.Explainer` on `predict` with its defaults: 100 random background rows, and all
subsets up to 10 columns or permutations beyond. Times are CPU times on one thread.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import shap
from harness import combinations, command_line, geometric_mean, run
from sklearn import datasets
from sklearn.model_selection import train_test_split
from tables import read_table

from sklearn_gtnn import QTNNRegressor

FUNCTIONS = {
    "friedman1": partial(datasets.make_friedman1, 300, n_features=8),
    "friedman1-15": partial(datasets.make_friedman1, 2000, n_features=15, noise=1),
    "friedman1-15-exact": partial(datasets.make_friedman1, 600, n_features=15),
    "friedman2": partial(datasets.make_friedman2, 500),
    "friedman3": partial(datasets.make_friedman3, 500),
}
N_EXPLAINED, N_TIMED = 12, 60
MOST_EXACT, FEWEST_WALKS = 250_000, 1500


def cpu_timed(action: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = process_time()
    return action(*args), process_time() - start


def coded(model: QTNNRegressor, X: pd.DataFrame) -> tuple[np.ndarray, Callable]:
    """shap takes only numbers: a code for each cell, and `predict` on such codes."""
    codes, cells = zip(*(X[name].factorize(use_na_sentinel=False) for name in X), strict=True)

    def predict(rows: np.ndarray) -> np.ndarray:
        columns = zip(X, cells, rows.T.astype(int), strict=True)
        return model.predict(pd.DataFrame({name: own[code] for name, own, code in columns}))

    return np.transpose(codes).astype(float), predict


def walked(predict: Callable, background: np.ndarray, row: np.ndarray, rng: Any) -> np.ndarray:
    """Each column's mean credit, over one order and its reverse for each background row."""
    n_columns, total = len(row), np.zeros(len(row))
    for part in np.array_split(background, 1 + len(background) * n_columns // 20_000):
        order = rng.random(part.shape).argsort(1)
        for steps in (order, n_columns - 1 - order):
            is_taken = steps[:, None] < np.arange(n_columns + 1)[:, None]
            outputs = predict(np.where(is_taken, row, part[:, None]).reshape(-1, n_columns))
            total += np.take_along_axis(np.diff(outputs.reshape(len(part), -1)), steps, 1).sum(0)
    return total / (2 * len(background))


def reference(predict: Callable, train: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The values, and their own root mean square error."""
    if len(train) * 2 ** train.shape[1] <= MOST_EXACT:
        masker = shap.maskers.Independent(train, max_samples=len(train))
        return shap.ExactExplainer(predict, masker)(rows, silent=True).values, 0.0
    rng, train = np.random.default_rng(0), np.tile(train, (-(-FEWEST_WALKS // len(train)), 1))
    values = np.array([walked(predict, train, row, rng) for row in rows])
    again = np.array([walked(predict, train, row, rng) for row in rows[:2]])
    return values, rms(values[:2] - again) / np.sqrt(2)


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def measure(paths: dict[str, Path], problem: str, n_neighbors: Any) -> dict:
    X, y = read_table(paths[problem]) if problem in paths else FUNCTIONS[problem](random_state=0)
    train, test, y, _ = train_test_split(pd.DataFrame(X), y, test_size=0.2, random_state=0)
    QTNNRegressor(effort=0.05).fit(train[:100], y[:100])  # a first fit loads parts of torch
    model = QTNNRegressor(n_neighbors=n_neighbors, random_state=0)
    model.fit(train, y)
    ours, seconds = cpu_timed(model.predict_contributions, test[:N_TIMED])

    codes, predict = coded(model, pd.concat([train, test[:N_EXPLAINED]]))
    background, rows = codes[: len(train)], codes[len(train) :]
    expected, noise = reference(predict, background, rows)
    peer = partial(shap.Explainer(predict, background, seed=0), silent=True)
    peer(rows[:1])  # which compiles it
    theirs, peer_seconds = cpu_timed(peer, rows)
    errors, spread, fitted = ours[: len(rows), :-1] - expected, expected.std(), model.predict(train)
    return {
        "rows": len(train),
        "columns": train.shape[1],
        "neighbors": model.settings_["n_neighbors"],
        "error": rms(errors) / spread,
        "worst/range": np.abs(errors).max() / np.ptp(expected),
        "noise": noise / spread,
        "base": abs(ours[0, -1] - fitted.mean()) / fitted.std(),
        "shap_error": rms(theirs.values - expected) / spread,
        "ms": 1000 * seconds / len(ours),
        "shap_ms": 1000 * peer_seconds / len(rows),
    }


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--functions", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--neighbors", type=int, help="so many, whether or not they help")
    arguments = parser.parse_args()
    paths = {path.name.split(".")[0]: path for path in arguments.tables}
    problems = [*paths, *arguments.functions]
    tasks = combinations(problem=problems, n_neighbors=[arguments.neighbors or "auto"])
    results = run("contributions", partial(measure, paths), tasks, arguments)
    print(results.set_index("problem").drop(columns="n_neighbors").round(3).to_string())
    print(f"Error over shap's: {geometric_mean(results.error / results.shap_error):.3f}")
    print(f"Time over shap's: {geometric_mean(results.ms / results.shap_ms):.3f}")


if __name__ == "__main__":
    main()
