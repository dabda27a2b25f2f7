"""Which neuron and depth spend 1,000 parameters best?

Runs on scikit-learn's diabetes table, or on a numeric CSV file whose last column is the target:
python grid_search.py [table.csv]
"""

import sys

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gtnn import GTNNRegressor, architecture_grid


def main(path: str | None = None, **options) -> None:
    if path is None:
        X, y = load_diabetes(return_X_y=True)
    else:
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        X, y = table[:, :-1], table[:, -1]
    model = GTNNRegressor(preset="table", random_state=0, **options)
    search = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("model", model)]),
        architecture_grid(1000, prefix="model__"),
        cv=KFold(3, shuffle=True, random_state=0),
        n_jobs=-1,
    ).fit(X, y)

    results = search.cv_results_
    print(f"rank  {'neuron':14} depth  {'R²':14} seconds")
    for row in np.argsort(results["rank_test_score"]):
        neuron, depth = (results["params"][row][f"model__{name}"] for name in ("neuron", "depth"))
        score = f"{results['mean_test_score'][row]:.3f} ± {results['std_test_score'][row]:.3f}"
        rank, seconds = results["rank_test_score"][row], results["mean_fit_time"][row]
        print(f"{rank:4}  {neuron:14} {depth:5}  {score:14} {seconds:7.1f}")
    best = search.best_estimator_["model"]
    print(f"The best has widths {best.width_} and {best.n_params_} parameters.")


if __name__ == "__main__":
    main(*sys.argv[1:])
