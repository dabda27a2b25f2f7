"""Whether a search pays: 8 architectures × 3 folds at 2,000 parameters, against not searching.

The splits and the errors are those of tables.py.
"""

from pathlib import Path

from harness import combinations, command_line, geometric_mean, run, timed
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV, train_test_split
from tables import read_table

from sklearn_gtnn import GTNNRegressor, architecture_grid


def measure(path: Path, split: int, plain: bool) -> dict:
    X, X_test, y, y_test = train_test_split(*read_table(path), test_size=0.2, random_state=split)
    untuned = GTNNRegressor(preset="table", max_params=2000, random_state=split).fit(X, y)
    grid = architecture_grid(2000, plain=True) if plain else architecture_grid(2000)
    search = GridSearchCV(untuned, grid, cv=3)
    seconds = timed(search.fit, X, y)
    errors = (root_mean_squared_error(y_test, model.predict(X_test)) for model in (search, untuned))
    winner = "{neuron} {depth}".format(**search.best_params_)
    return {"seconds": seconds, "ratio": next(errors) / next(errors), "winner": winner}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--plain", action="store_true", help="search among plain networks")
    arguments = parser.parse_args()
    paths = {path.name.split(".")[0]: path for path in arguments.tables}
    tasks = combinations(split=arguments.splits, table=paths, plain=[arguments.plain])
    results = run("searches", lambda table, **task: measure(paths[table], **task), tasks, arguments)
    print(results.groupby("table")[["ratio", "seconds"]].agg(geometric_mean).round(3).to_string())
    print(f"The winner's error over the untuned model's: {geometric_mean(results.ratio):.3f}")
