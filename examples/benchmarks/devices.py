"""Each preset's fit time and error on the CPU and, where there is one, on CUDA."""

import torch
from functions import load
from harness import combinations, command_line, run, timed
from sklearn.datasets import make_friedman1

from sklearn_gtnn import QTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error

RECIPES = {
    "paper": {"preset": "paper", "max_params": 500, "max_iter": 1000},
    "function": {"preset": "function", "max_params": 2000},
    "table": {"preset": "table"},
    "small table": {"preset": "table", "max_params": 1000, "n_estimators": 1},
}


def measure(recipe: str, device: str, rows: int) -> dict:
    X, y, X_test, y_test = load("3.2", rows)
    if "table" in recipe:
        (X, y), (X_test, y_test) = (make_friedman1(rows, noise=1, random_state=s) for s in (0, 1))
    model = QTNNRegressor(device=device, random_state=0, **RECIPES[recipe])
    # Imports and CUDA's start are no part of a fit's time.
    QTNNRegressor(**model.get_params() | {"max_iter": 2}).fit(X[:100], y[:100])
    return {
        "seconds": timed(model.fit, X, y),
        "error": relative_l2_error(y_test, model.predict(X_test)),
        "ran_on": model.settings_["device"],
    }


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 2000, 20_000])
    parser.add_argument("--recipes", nargs="+", default=list(RECIPES))
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    devices = [name for name in arguments.devices if name != "cuda" or torch.cuda.is_available()]
    tasks = combinations(rows=arguments.rows, recipe=arguments.recipes, device=devices)
    results = run("devices", measure, tasks, arguments, threads=arguments.threads)
    print(results.pivot(index=["recipe", "rows"], columns="device").to_string())
    if devices != arguments.devices:
        print("There is no CUDA device here, so it was left out.")
