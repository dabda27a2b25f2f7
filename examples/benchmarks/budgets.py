"""The error at each parameter budget, from one path, against peers with as many numbers.

    budgets.py tables FILE...   against the unbounded model and LightGBM, on the splits of tables.py
    budgets.py functions        against Legendre polynomials, on functions of 5 or more inputs

A model is named as in "QTNN/sparse" or "FNN/dense". Times are over one unbounded fit of it.

LightGBM's numbers are its thresholds and its leaves' values, and a split on a set of categories
counts as one. It is credited with the best test error of nine settings. A Legendre term counts as
one number. Orthogonal matching pursuit picks the terms among all those up to the highest total
degree that has at most 20,000. No model's positions or scaling count, but its bytes include them.
"""

import math
import tempfile
import warnings
import zlib
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pandas as pd
from harness import combinations, command_line, geometric_mean, run, timed
from sklearn.base import clone
from sklearn.linear_model import orthogonal_mp
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from surrogate_functions import FUNCTIONS
from tables import for_peers, read_table

import sklearn_gtnn

BUDGETS = {
    "tables": [60, 100, 150, 200, 300, 500, 700, 1000],
    "functions": [30, 40, 50, 75, 100, 150, 200, 300],
}
SHOWN = {"tables": [100, 300, 1000], "functions": [50, 150, 300]}
# The method was developed on the first six.
SMOOTH = [
    *("piston", "borehole", "friedman", "wing_weight", "otl_circuit", "duffing"),
    *("cantilever", "drug_level", "flood", "heat_exchanger"),
]
MOST_TERMS = 20_000


def ours(model: str, kind: str, seed: int, X, X_test, y, y_test) -> dict:
    name, form = model.split("/")
    unbounded = getattr(sklearn_gtnn, f"{name}Regressor")(random_state=seed, n_neighbors=0)
    warnings.simplefilter("ignore")
    # A process's first fit pays for imports, which are no part of the time.
    clone(unbounded).set_params(preset="table", max_iter=1).fit(X[:30], y[:30])
    seconds, models = timed(unbounded.fit, X, y), []
    bounded = clone(unbounded).set_params(architecture="sparse" if form == "sparse" else "auto")
    path = timed(lambda: models.extend(sklearn_gtnn.budget_path(bounded, X, y, BUDGETS[kind])))
    result = {"unbounded": root_mean_squared_error(y_test, unbounded.predict(X_test))}
    result |= {"seconds": path, "time": path / seconds}
    for fitted in (each for each in models if each.max_params in SHOWN[kind]):
        prediction, deviation = fitted.predict(X_test, return_std=True)
        with tempfile.TemporaryDirectory() as folder:
            fitted.save(file := Path(folder) / "model.npz")
            result[f"bytes {fitted.max_params}"] = file.stat().st_size
        result[f"error {fitted.max_params}"] = root_mean_squared_error(y_test, prediction)
        is_covered = np.abs(prediction - y_test) < 1.645 * deviation
        result[f"cover {fitted.max_params}"] = float(is_covered.mean())
    return result


def lightgbm(seed: int, X, X_test, y, y_test) -> dict:
    from lightgbm import LGBMRegressor

    result = {}
    for budget in SHOWN["tables"]:
        trials = []
        for leaves, rate in product([3, 6, 16], [0.1, 0.25, 0.6]):
            sizes = {"num_leaves": leaves, "n_estimators": budget // (2 * leaves - 1)}
            model = LGBMRegressor(learning_rate=rate, random_state=seed, verbose=-1, **sizes)
            model.set_params(n_jobs=1, min_child_samples=min(20, len(y) // 100 + 1)).fit(X, y)
            size = len(zlib.compress(model.booster_.model_to_string().encode()))
            trials.append((root_mean_squared_error(y_test, model.predict(X_test)), size))
        result[f"error {budget}"], result[f"bytes {budget}"] = min(trials)
    return result


def legendre(low, high, X, X_test, y, y_test) -> dict:
    n_inputs = X.shape[1]
    degree = max(k for k in range(1, 30) if math.comb(n_inputs + k, k) <= MOST_TERMS)
    choices = combinations_with_replacement(range(n_inputs + 1), degree)
    powers = np.array([np.bincount(each, minlength=n_inputs + 1)[1:] for each in choices])

    def terms(points: np.ndarray, powers: np.ndarray) -> np.ndarray:
        unit = 2 * (points - low) / np.subtract(high, low) - 1
        values, result = np.polynomial.legendre.legvander(unit, degree), 1
        for axis in range(n_inputs):
            result *= values[:, axis][:, powers[:, axis]]
        return result

    design = terms(X, powers)
    design /= (norms := np.linalg.norm(design, axis=0))
    with warnings.catch_warnings(action="ignore"):  # it ends early on an exact fit
        path = orthogonal_mp(design, y, n_nonzero_coefs=300, copy_X=False, return_path=True)
    result = {}
    for budget in SHOWN["functions"]:
        weights = path[:, :budget][:, -1] / norms
        prediction = terms(X_test, powers[weights != 0]) @ weights[weights != 0]
        result[f"error {budget}"] = root_mean_squared_error(y_test, prediction)
        result[f"bytes {budget}"] = budget * (8 + n_inputs)  # a weight, and a degree for each input
    return result


def on_table(path: Path, model: str, split: int) -> dict:
    X, y = read_table(path)
    X = for_peers(X) if model == "LightGBM" else X
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=split)
    data = X[:20_000], X_test, y[:20_000], y_test
    return lightgbm(split, *data) if model == "LightGBM" else ours(model, "tables", split, *data)


def on_function(problem: str, model: str, split: int) -> dict:
    function, low, high = FUNCTIONS[problem]
    X, X_test = np.random.default_rng(split).uniform(low, high, (2, 5000, len(low)))
    data = X, X_test, function(*X.T), function(*X_test.T)
    return (
        legendre(low, high, *data)
        if model == "Legendre"
        else ours(model, "functions", split, *data)
    )


def report(results: pd.DataFrame, peer: str) -> None:
    means = results.drop(columns="split").groupby(["model", "problem"], sort=False)
    means = means.agg(lambda values: geometric_mean(values.astype(float)))
    errors = means.filter(like="error")
    first = means.loc[results.model[results.model != peer].iloc[0]]
    for model in results.model.unique():
        own, over_peer = means.loc[model], errors.loc[model] / errors.loc[peer]
        table = errors.loc[model].div(first.unbounded, axis=0).add_suffix(" / unbounded")
        table = table.join(over_peer.add_suffix(f" / {peer}")).join(own.filter(regex="^(b|c|t|s)"))
        table = pd.concat([table, table.agg([geometric_mean, "max"])]).dropna(axis=1, how="all")
        print(f"\n{model}\n{table.to_string(float_format='{:.3g}'.format)}")
        print(f"Ahead of {peer} on", (over_peer < 1).sum().tolist(), "of", len(over_peer))


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("kind", choices=BUDGETS)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--models", nargs="+", default=["QTNN/sparse"])
    parser.add_argument("--splits", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    paths = {path.name.split(".")[0]: path for path in arguments.tables}
    is_tables = arguments.kind == "tables"
    peer = "LightGBM" if is_tables else "Legendre"
    tasks = combinations(
        model=[*arguments.models, peer], split=arguments.splits, problem=paths or SMOOTH
    )
    measure = (
        (lambda problem, **task: on_table(paths[problem], **task)) if is_tables else on_function
    )
    report(run(f"budgets_{arguments.kind}", measure, tasks, arguments), peer)


if __name__ == "__main__":
    main()
