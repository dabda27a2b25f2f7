"""Which neuron and depth spend 1,000 parameters best?

Runs on scikit-learn's diabetes table, or on a CSV file whose last column is the target. Its other
columns may hold numbers, text, dates and gaps:
python grid_search.py [table.csv]
"""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_gtnn import GTNNRegressor, architecture_grid


def main(path: str | None = None, **options) -> float:
    if path is None:
        X, y = load_diabetes(return_X_y=True)
    else:
        table = pd.read_csv(path)
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
    model = GTNNRegressor(preset="table", random_state=0, **options)
    search = GridSearchCV(
        model,
        architecture_grid(1000),
        cv=KFold(3, shuffle=True, random_state=0),
        n_jobs=-1,
    ).fit(X, y)

    results = search.cv_results_
    print(f"rank  {'neuron':14} depth  {'R²':14} seconds")
    for row in np.argsort(results["rank_test_score"]):
        neuron, depth = (results["params"][row][name] for name in ("neuron", "depth"))
        score = f"{results['mean_test_score'][row]:.3f} ± {results['std_test_score'][row]:.3f}"
        rank, seconds = results["rank_test_score"][row], results["mean_fit_time"][row]
        print(f"{rank:4}  {neuron:14} {depth:5}  {score:14} {seconds:7.1f}")
    best = search.best_estimator_
    print(f"The best has widths {best.width_} and {best.n_params_} parameters.")
    return search.best_score_


if __name__ == "__main__":
    main(*sys.argv[1:])
