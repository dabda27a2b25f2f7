"""scikit-learn's own GridSearchCV, over the width and the depth of one dense network.

Runs on the data of budget_search.py, or on a CSV file whose last column is the target. Its other
columns may hold numbers, text, dates and gaps:
python grid_search.py [table.csv]
"""

import sys

import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_gtnn import QTNNRegressor
from sklearn_gtnn.metrics import n_params_scorer
from sklearn_gtnn.plotting import BudgetDisplay


def main(path: str | None = None, widths=(1, 2, 4, 8, 16), **options) -> float:
    if path is None:
        X, y = make_friedman1(600, n_features=10, noise=0.1, random_state=0)
    else:
        table = pd.read_csv(path)
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
    search = GridSearchCV(
        QTNNRegressor(preset="table", n_estimators=1, random_state=0, **options),
        {"width": widths, "depth": [2, 3]},
        scoring={"rmse": "neg_root_mean_squared_error", "n_params": n_params_scorer},
        refit="rmse",
        cv=KFold(3, shuffle=True, random_state=0),
        n_jobs=-1,
    ).fit(X, y)

    results = search.cv_results_
    print("depth  width  parameters      RMSE")
    rows = zip(
        results["params"], results["mean_test_n_params"], results["mean_test_rmse"], strict=True
    )
    for params, size, score in rows:
        print(f"{params['depth']:5}  {params['width']:5}  {size:10.0f}  {-score:8.3f}")
    print(f"The best is {search.best_params_}, with {search.best_estimator_.n_params_} parameters.")
    BudgetDisplay.from_search(search).figure_.savefig("grid_search.png", dpi=90)
    print("Saved grid_search.png")
    return -search.best_score_ / y.std()


if __name__ == "__main__":
    main(*sys.argv[1:])
