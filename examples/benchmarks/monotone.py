"""Fits with `monotonic_cst`, against boosting with the same constraints and against our free fits.

A table's splits are those of tables.py. A design is a Latin hypercube of 20, 40 or 80 runs, with a
noise of 2 to 20% of the function's deviation, and its error is measured against the true values.
"""

from pathlib import Path

import numpy as np
from harness import combinations, command_line, geometric_mean, run, timed
from monotone_problems import KEPT_ASIDE_TABLES, TABLES, true_signs
from scipy.stats import qmc
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from surrogate_functions import FUNCTIONS, KEPT_ASIDE
from tables import for_peers, read_table

from sklearn_gtnn import QTNNRegressor


def ours(signs: dict | list, seed: int) -> dict:
    QTNNRegressor(effort=0.01).fit(np.eye(12), range(12))  # so that no timed fit pays for imports
    pairs = ("free", None), ("ours", signs)
    return {name: QTNNRegressor(monotonic_cst=own, random_state=seed) for name, own in pairs}


def measure_table(path: Path, signs: dict, split: int) -> dict:
    X, y = read_table(path)
    models, result = ours(signs, split), {}
    for name, stops in (("HGB", "auto"), ("HGB_stopped", True)):
        steps = {"max_iter": 1000, "learning_rate": 0.05} if stops is True else {}
        models[name] = HistGradientBoostingRegressor(
            monotonic_cst=signs, early_stopping=stops, random_state=split, **steps
        )
    for_boosting = for_peers(X)
    for name, levels in for_boosting.select_dtypes("category").items():
        is_common = levels.isin(levels.value_counts().index[:254])  # it takes at most 255
        for_boosting[name] = levels.astype(str).where(is_common, "rare").astype("category")
    for name, model in models.items():
        table = for_boosting if name.startswith("HGB") else X
        train, test, y_train, y_test = train_test_split(table, y, test_size=0.2, random_state=split)
        result[f"{name}_seconds"] = timed(model.fit, train, y_train)
        result[name] = root_mean_squared_error(y_test, model.predict(test))
    return result


def measure_design(function: str, runs: int, seed: int) -> dict:
    formula, low, high = FUNCTIONS[function]
    position = list(FUNCTIONS).index(function)
    rng = np.random.default_rng([position, runs, seed])
    X = qmc.scale(qmc.LatinHypercube(len(low), seed=rng).random(runs), low, high)
    truth = formula(*(X_test := rng.uniform(low, high, (2000, len(low)))).T)
    noise = (0.02, 0.05, 0.1, 0.2)[(position + runs // 40 + seed) % 4] * truth.std()
    y, y_test, result = rng.normal(formula(*X.T), noise), rng.normal(truth, noise), {}
    for name, model in ours(true_signs(function), seed).items():
        result[f"{name}_seconds"] = timed(model.fit, X, y)
        predictions, deviations = model.predict(X_test, return_std=True)
        result[name] = root_mean_squared_error(truth, predictions)
        result[f"{name}_cover"] = np.mean(np.abs(predictions - y_test) < 1.645 * deviations)
        result[f"{name}_size"] = model.n_params_
    return result


def report(results, key: str, rivals: list[str], kept_aside: dict) -> None:
    ratios = results[[key]].assign(**{name: results.ours / results[name] for name in rivals})
    ratios["time"] = results.ours_seconds / results.free_seconds
    by_problem = ratios.groupby(key).agg(geometric_mean)
    print(by_problem.round(3).to_string())
    sets = np.where(by_problem.index.isin(kept_aside), "kept aside", "developed")
    print(by_problem.groupby(sets).agg(geometric_mean).round(3).to_string())
    print("Of all fits:", ratios.drop(columns=key).agg([geometric_mean, "max"]).round(3), sep="\n")


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="of tables; without it, the designs")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--developed", action="store_true", help="leave out those kept aside")
    arguments = parser.parse_args()
    left_out = KEPT_ASIDE_TABLES | KEPT_ASIDE if arguments.developed else {}
    if arguments.folder:
        paths = {path.name.split(".")[0]: path for path in arguments.folder.rglob("*.csv*")}
        tasks = combinations(split=arguments.seeds, table=[t for t in TABLES if t not in left_out])

        def measure(table: str, split: int) -> dict:
            return measure_table(paths[table], TABLES[table], split)

        results = run("monotone_tables", measure, tasks, arguments)
        report(results, "table", ["HGB", "HGB_stopped", "free"], KEPT_ASIDE_TABLES)
        return
    functions = [name for name in FUNCTIONS if name not in left_out and any(true_signs(name))]
    tasks = combinations(seed=arguments.seeds, function=functions, runs=[20, 40, 80])
    results = run("monotone_designs", measure_design, tasks, arguments)
    report(results, "function", ["free"], KEPT_ASIDE)
    print(results.filter(regex="cover|size").median().round(2).to_string())


if __name__ == "__main__":
    main()
