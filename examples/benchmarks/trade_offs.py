"""Error against parameters and against seconds, for our networks and their peers, on one thread.

At each size a peer is credited with its best test error over its options, and that option's time.
"""

from pathlib import Path
from typing import Any

import pandas as pd
import peers
from functions import load
from harness import combinations, command_line, run, timed
from matplotlib import pyplot

import sklearn_gtnn
from sklearn_gtnn.metrics import relative_l2_error

N_ROWS = 5000
CASES = {"3.1": "1-D peaks", "4.1": "1-D shocks", "3.2": "2-D peaks", "1.2": "5-D waves"}
# Our fits get more time as they get more parameters.
SECONDS = {100: 2, 400: 5, 2000: 15}
KERNELS = [[kernel, 1] for kernel in ("thin_plate_spline", "cubic", "quintic")]
# Each peer's class, sizes and options.
PEERS = {
    "MLPRegressor": (peers.MLP, [8, 32], ["tanh", "relu"]),
    "gradient boosting": (peers.Boosting, [5, 50, 500], ["binned", "exact"]),
    "cubic spline": (peers.Spline, [100, 400, 1500], [None]),
    "RBF": (peers.Radial, [100, 400, 1500, 5000], KERNELS),
    "Gaussian process": (peers.GaussianProcess, [100, 400, 800], [None]),
    "pykan": (peers.KolmogorovArnold, [20, 50], ["hidden"]),
    "pykan, one edge": (peers.KolmogorovArnold, [100, 400], [None]),
}
ONE_INPUT_ONLY = ["cubic spline", "pykan, one edge"]
NETWORKS = ["TTNN", "CTNN", "FNN"]


def measure(case: str, model: str, size: int, option: Any) -> dict:
    X, y, X_test, y_test = load(case, N_ROWS)
    if model in PEERS:
        estimator = peers.standardized(PEERS[model][0](size, option))
    else:
        options = {
            "preset": "function",
            "max_params": size,
            "max_time": SECONDS[size],
            "effort": 100,
            "random_state": 0,
        }
        estimator = getattr(sklearn_gtnn, f"{model}Regressor")(**options)
    seconds = timed(estimator.fit, X, y)
    fitted = estimator[-1].regressor_ if model in PEERS else estimator
    error = relative_l2_error(y_test, estimator.predict(X_test))
    return {"error": error, "seconds": seconds, "parameters": fitted.n_params_}


def plot(results: pd.DataFrame, path: Path) -> None:
    figure, axes = pyplot.subplots(
        2, len(CASES), figsize=(13, 6.5), sharey="col", layout="constrained"
    )
    for column, (case, title) in zip(axes.T, CASES.items(), strict=True):
        for ax, cost in zip(column, ("parameters", "seconds"), strict=True):
            for color, model in enumerate([*NETWORKS, *PEERS]):
                points = results[(results.case == case) & (results.model == model)]
                style = "o-" if model in NETWORKS else ".--"
                ax.loglog(points[cost], points.error, style, color=f"C{color}", label=model)
            ax.set_xlabel(cost)
        column[0].set_title(f"Case {case}: {title}")
    figure.supylabel("relative test error")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--models", nargs="+", default=[*NETWORKS, *PEERS])
    arguments = parser.parse_args()
    tasks = [
        task
        for model in arguments.models
        for task in combinations(
            model=[model],
            case=CASES,
            size=PEERS[model][1] if model in PEERS else SECONDS,
            option=PEERS[model][2] if model in PEERS else [None],
        )
        if model not in ONE_INPUT_ONLY or CASES[task["case"]].startswith("1-D")
    ]
    results = run("trade_offs", measure, tasks, arguments)
    results = results.loc[results.groupby(["case", "model", "size"]).error.idxmin()]
    print(
        results.pivot_table("error", "model", "case", "min").to_string(float_format="{:.1e}".format)
    )
    plot(results, arguments.results / "trade_offs.png")
