"""Each loss on the tables whose targets suit it, against HistGradientBoostingRegressor with it.

The splits are those of tables.py. The figure is our test deviance or pinball loss over the peer's.
"""

from functools import partial
from pathlib import Path

from harness import combinations, command_line, geometric_mean, run
from sklearn import metrics
from sklearn.model_selection import train_test_split
from tables import for_peers, make_model, read_table

from sklearn_gtnn import QTNNRegressor

# Each loss's parameters, its measure, and whether it suits a target.
LOSSES = {
    "poisson": ({"loss": "poisson"}, metrics.mean_poisson_deviance, lambda y: y.min() == 0),
    "gamma": ({"loss": "gamma"}, metrics.mean_gamma_deviance, lambda y: y.min() > 0),
    "absolute_error": ({"loss": "absolute_error"}, metrics.mean_absolute_error, lambda y: True),
    **{
        f"quantile-{level}": (
            {"loss": "quantile", "quantile": level},
            partial(metrics.mean_pinball_loss, alpha=level),
            lambda y: True,
        )
        for level in (0.1, 0.9)
    },
}


def measure(path: Path, loss: str, split: int) -> dict:
    (X, y), (options, measure_of, _) = read_table(path), LOSSES[loss]
    peer = make_model("HGB", split, list(for_peers(X).select_dtypes("category")))
    peer[-1].set_params(**options)
    result = {}
    for name, model, table in (
        ("ours", QTNNRegressor(random_state=split, **options), X),
        ("HGB", peer, for_peers(X)),
    ):
        train, test, y_train, y_test = train_test_split(table, y, test_size=0.2, random_state=split)
        result[name] = measure_of(y_test, model.fit(train, y_train).predict(test))
    return result


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--losses", nargs="+", default=list(LOSSES))
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    paths = {path.name.split(".")[0]: path for path in arguments.tables}
    targets = {name: read_table(path)[1] for name, path in paths.items()}
    tasks = combinations(split=arguments.splits, loss=arguments.losses, table=paths)
    tasks = [task for task in tasks if LOSSES[task["loss"]][2](targets[task["table"]])]
    results = run("losses", lambda table, **task: measure(paths[table], **task), tasks, arguments)
    results["ratio"] = results.ours / results.HGB
    print(results.pivot_table("ratio", "table", "loss", geometric_mean).round(3).to_string())
    print(results.groupby("loss").ratio.agg(geometric_mean).round(3).to_string())


if __name__ == "__main__":
    main()
