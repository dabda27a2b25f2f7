"""The smallest model that will do: three neurons at six budgets, by cross-validation.

The data is Friedman's function of 5 inputs, with 5 more that don't matter and noise of 0.1.
"""

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

from sklearn_gtnn import BudgetSearchCV, GTNNRegressor
from sklearn_gtnn.plotting import BudgetDisplay


def main(
    budgets=(10, 14, 20, 28, 40, 56),
    neurons=("affine", "quadratic", "trigonometric"),
    tolerance=0.12,
    **options,
) -> float:
    X, y = make_friedman1(600, n_features=10, noise=0.1, random_state=0)
    search = BudgetSearchCV(
        GTNNRegressor(architecture="sparse", preset="function", random_state=0, **options),
        budgets,
        {"neuron": neurons},
        scoring="neg_root_mean_squared_error",
        min_score=-tolerance,
        cv=3,
        n_jobs=-1,
        verbose=1,
    ).fit(X, y)

    results = pd.DataFrame(search.cv_results_)
    errors = -results.pivot(
        index="param_max_params", columns="param_neuron", values="mean_test_score"
    )
    print("Cross-validated RMSE")
    print(errors.rename_axis(index="budget", columns=None).round(3))
    best = search.best_estimator_
    X_new, y_new = make_friedman1(5000, n_features=10, noise=0.1, random_state=1)
    error = float(np.sqrt(np.mean((best.predict(X_new) - y_new) ** 2)))
    print(f"The smallest within {tolerance}: {best.neuron}, with {best.n_params_} parameters.")
    print(f"Its RMSE on new rows is {error:.3f}.")
    print("It ignores the columns", np.flatnonzero(best.feature_types_ == "ignored").tolist())

    display = BudgetDisplay.from_search(search)
    display.ax_.axhline(tolerance, color="0.5", linestyle=":", label="tolerance")
    display.ax_.set_title("Friedman's function, with noise of 0.1")
    display.ax_.legend()
    display.figure_.savefig("budget_search.png", dpi=110)
    print("Saved budget_search.png")
    return error


if __name__ == "__main__":
    main()
