"""Three tests of categories: pairs of ids, a panel's forecast, and a pipeline's one-hot columns.

The panel is a CSV file with the columns month, series and a positive target. The tables for
one-hot encoding are CSV files with the target last; those with dates or many levels are skipped.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import combinations, command_line, geometric_mean, run
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import read_table

from sklearn_gtnn import QTNNRegressor

_FEW_LEVELS, _HORIZON = 24, 24


def pairs(seed: int) -> dict:
    """40 stores and 40 items. Each pair has its own mean, and the noise is 0.3."""
    rng = np.random.default_rng(seed)
    store, item = rng.integers(40, size=(2, 15_000))
    X = pd.DataFrame({"store": store, "item": item}).astype("category")
    y = rng.normal(size=(40, 40))[store, item] + 0.3 * rng.normal(size=15_000)
    model = QTNNRegressor(random_state=seed).fit(X[:12_000], y[:12_000])
    return {"error": root_mean_squared_error(y[12_000:], model.predict(X[12_000:]))}


def panel(path: Path, seed: int) -> dict:
    """The error of the logarithm in the last months, over that of repeating the last value."""
    X, y = read_table(path)
    y, is_past = np.log(y), X.month < sorted(X.month.unique())[-_HORIZON]
    last = y[is_past][X.month[is_past].sort_values().index].groupby(X.series).last()
    model = QTNNRegressor(random_state=seed).fit(X[is_past], y[is_past])
    ours, repeated = model.predict(X[~is_past]), X.series[~is_past].map(last)
    errors = [root_mean_squared_error(y[~is_past], each) for each in (ours, repeated)]
    return {"error": errors[0] / errors[1]}


def one_hot(path: Path, seed: int) -> dict:
    """The error behind a ColumnTransformer, over that on the raw frame."""
    X, X_test, y, y_test = train_test_split(*read_table(path), test_size=0.2, random_state=seed)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    models = (
        make_pipeline(encode, QTNNRegressor(random_state=seed)),
        QTNNRegressor(random_state=seed),
    )
    errors = [root_mean_squared_error(y_test, each.fit(X, y).predict(X_test)) for each in models]
    return {"error": errors[0] / errors[1]}


def measure(test: str, path: str, seed: int) -> dict:
    return (
        pairs(seed)
        if test == "pairs"
        else {"panel": panel, "one-hot": one_hot}[test](Path(path), seed)
    )


def has_few_levels(path: Path) -> bool:
    return 0 < read_table(path)[0].select_dtypes(exclude="number").nunique().max() <= _FEW_LEVELS


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("panel", type=Path)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    paths = {
        "pairs": [""],
        "panel": [str(arguments.panel)],
        "one-hot": [str(path) for path in arguments.tables if has_few_levels(path)],
    }
    tasks = [
        task
        for test, own in paths.items()
        for task in combinations(test=[test], path=own, seed=arguments.seeds)
    ]
    results = run("categories", measure, tasks, arguments)
    results["table"] = [Path(path).name.split(".")[0] for path in results.path]
    print(
        results.groupby(["test", "table"]).error.agg([geometric_mean, "max"]).round(3).to_string()
    )


if __name__ == "__main__":
    main()
