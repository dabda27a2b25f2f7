"""The default against the three learners that it chooses between.

The error is the test RMSE. Even seeds use QTNNRegressor, and odd ones TTNNRegressor. Times are
CPU seconds. The folder holds the real tables, each with its target in the last column.
"""

import time
import warnings
from pathlib import Path

import pandas as pd
from choice_problems import DEVELOPED, KEPT_ASIDE, PROBLEMS
from harness import combinations, command_line, geometric_mean, run
from sklearn.metrics import root_mean_squared_error

from sklearn_gtnn import QTNNRegressor, TTNNRegressor

LEARNERS = {
    "table": {"preset": "table"},
    "random_features": {"preset": "function", "solver": "random_features"},
    "growth": {"preset": "function", "solver": "lm"},
}


def measure(folder: Path, problem: str, seed: int, learner: str) -> dict:
    X, y, X_test, y_test = PROBLEMS[problem][1](folder, seed)
    model = (TTNNRegressor if seed % 2 else QTNNRegressor)(random_state=seed)
    model.set_params(**LEARNERS.get(learner, {}))
    with warnings.catch_warnings(action="ignore"):
        # A process's first fit pays for imports, which are no part of the time.
        QTNNRegressor(max_iter=1).fit(X[:30], y[:30])
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
        error = root_mean_squared_error(y_test, model.predict(X_test)) / y_test.std()
    method = " ".join(filter(None, map(model.settings_.get, ("solver", "target_transform"))))
    return {"error": error, "seconds": seconds, "method": method}


def report(results: pd.DataFrame) -> None:
    fits = results.pivot(index=["problem", "seed"], columns="learner")
    errors, seconds = fits["error"], fits["seconds"]
    ratios = pd.DataFrame(
        {
            "error": errors.auto / errors[[*LEARNERS]].min(axis=1),
            "time": seconds.auto / seconds.table,
        }
    ).astype(float)
    table = ratios.groupby("problem").agg(geometric_mean)
    table["worst fit"] = ratios.error.groupby("problem").max()
    table["kind"] = [PROBLEMS[name][0] for name in table.index]
    table["won by"] = fits["method"].auto.groupby("problem").agg(", ".join)
    print("Error over the best learner's, and time over that of preset='table'")
    print(table.sort_values("kind").round(2).to_string())
    parts = {"all": table, "kept aside": table[table.index.isin(KEPT_ASIDE)]}
    parts["real tables"] = table[table.kind.str.endswith("table")]
    for name, part in (parts | dict(list(table.groupby("kind")))).items():
        if len(part):
            print(
                f"{name:20} {len(part):2} problems: error {geometric_mean(part.error):.2f}, at "
                f"worst {part.error.max():.2f} (one fit {part['worst fit'].max():.2f}); "
                f"time {geometric_mean(part.time):.2f}"
            )


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--developed", action="store_true", help="leave out those kept aside")
    arguments = parser.parse_args()
    tasks = combinations(
        seed=arguments.seeds,
        problem=DEVELOPED if arguments.developed else PROBLEMS,
        learner=["auto", *LEARNERS],
    )
    report(run("choice", lambda **task: measure(arguments.folder, **task), tasks, arguments))


if __name__ == "__main__":
    main()
