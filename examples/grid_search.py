"""Which neuron and depth spend 2,000 parameters best?

Runs on scikit-learn's diabetes table, or on a CSV file whose last column is the target. Its other
columns may hold numbers, text, dates and gaps:
python grid_search.py [table.csv]
"""

import sys

import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.datasets import load_diabetes
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_gtnn import GTNNRegressor, architecture_grid
from sklearn_gtnn.metrics import n_params_scorer


def main(path: str | None = None, **options) -> float:
    if path is None:
        X, y = load_diabetes(return_X_y=True)
    else:
        table = pd.read_csv(path)
        X, y = table.iloc[:, :-1], table.iloc[:, -1]
    model = GTNNRegressor(preset="table", random_state=0, **options)
    search = GridSearchCV(
        model,
        architecture_grid(2000, X=X, y=y, plain=False),
        scoring={"r2": "r2", "n_params": n_params_scorer},
        refit="r2",
        cv=KFold(3, shuffle=True, random_state=0),
        n_jobs=-1,
    ).fit(X, y)

    results = search.cv_results_
    scores, deviations = results["mean_test_r2"], results["std_test_r2"]
    print(f"rank  {'neuron':14} depth  parameters  {'R²':14} seconds")
    for rank, row in enumerate(np.argsort(results["rank_test_r2"]), start=1):
        neuron, depth = (results["params"][row][name] for name in ("neuron", "depth"))
        score = f"{scores[row]:.3f} ± {deviations[row]:.3f}"
        size, seconds = results["mean_test_n_params"][row], results["mean_fit_time"][row]
        print(f"{rank:4}  {neuron:14} {depth:5}  {size:10.0f}  {score:14} {seconds:7.1f}")
    best = search.best_estimator_
    print(
        f"The best has n_estimators={best.settings_['n_estimators']}, widths {best.width_} "
        f"and {best.n_params_} parameters."
    )
    standard_error = deviations[search.best_index_] / np.sqrt(search.n_splits_ - 1)
    n_tied = np.sum(scores >= search.best_score_ - standard_error)
    print(f"{n_tied} of {len(scores)} candidates are within one standard error of it.")

    names = ["{neuron}, depth {depth}".format(**params) for params in results["params"]]
    figure, ax = pyplot.subplots(figsize=(7, 3), layout="constrained")
    ax.errorbar(scores, names, xerr=deviations, fmt="o")
    ax.set(xlabel="R², and its deviation over the folds")
    figure.savefig("grid_search.png", dpi=90)
    return search.best_score_


if __name__ == "__main__":
    main(*sys.argv[1:])
