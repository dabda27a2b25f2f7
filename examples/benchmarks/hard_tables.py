"""Made-up tables of the kinds on which networks do badly, against ridge and gradient boosting.

The error is the RMSE on 5,000 new rows, with their noise but without outliers.
"""

import numpy as np
import pandas as pd
from harness import combinations, command_line, geometric_mean, run
from sklearn.metrics import root_mean_squared_error
from tables import make_model

N_TEST = 5000


def linear(rng: np.random.Generator, n: int, d: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    X, slopes = rng.normal(size=(n + N_TEST, d)), rng.normal(size=d)
    return X, X @ slopes / np.linalg.norm(slopes) + noise * rng.normal(size=len(X))


def collinear(rng: np.random.Generator) -> tuple:
    factors, y = linear(rng, 200, 5, 0.5)
    return factors @ rng.normal(size=(5, 100)) + 0.1 * rng.normal(size=(len(y), 100)), y


def mixed_and_skewed(rng: np.random.Generator) -> tuple:
    X, signal = linear(rng, 1500, 40, 0)
    frame = pd.DataFrame(np.exp(X * rng.uniform(0.1, 1, 40))).add_prefix("number")
    frame = frame.mask(rng.random(X.shape) < 0.03)
    for column in range(40):
        codes = np.minimum(rng.zipf(1.7, len(X)), 3 + column)
        signal += rng.normal(0, 0.4 / (1 + column / 4), 4 + column)[codes]
        frame[f"kind{column}"] = pd.Categorical(codes.astype(str))
    return frame, np.exp(0.45 * signal + 0.15 * rng.normal(size=len(X)))


def with_outliers(rng: np.random.Generator, where: str) -> tuple:
    X, y = linear(rng, 1000, 8, 0.3)
    y += np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] * X[:, 2]
    spoiled = (X if where == "X" else y)[:1000]
    spoiled += (rng.random(spoiled.shape) < (0.01 if where == "X" else 0.03)) * rng.normal(
        0, 50, spoiled.shape
    )
    return X, y


TABLES = {
    "100 collinear columns, 200 rows": collinear,
    "80 mixed columns, skewed target": mixed_and_skewed,
    "linear, noisy, 100 rows": lambda rng: linear(rng, 100, 10, 1),
    "linear, noisy, 250 rows": lambda rng: linear(rng, 250, 30, 1),
    "linear, noisy, 500 rows": lambda rng: linear(rng, 500, 10, 0.5),
    "outliers in X": lambda rng: with_outliers(rng, "X"),
    "outliers in y": lambda rng: with_outliers(rng, "y"),
}


def measure(table: str, model: str, seed: int) -> dict:
    X, y = TABLES[table](np.random.default_rng(seed))
    X = pd.DataFrame(X)
    estimator = make_model(model, seed, list(X.select_dtypes("category"))).fit(
        X[:-N_TEST], y[:-N_TEST]
    )
    return {"error": root_mean_squared_error(y[-N_TEST:], estimator.predict(X[-N_TEST:]))}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    tasks = combinations(
        table=TABLES, model=["QTNN", "QTNN/median", "ridge", "HGB"], seed=arguments.seeds
    )
    results = run("hard_tables", measure, tasks, arguments)
    print(results.pivot_table("error", "table", "model", geometric_mean).round(3).to_string())
