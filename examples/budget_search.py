"""A search in which the architecture matters: three neurons at four budgets, on a fast sine."""

import warnings

from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_gtnn import GTNNRegressor, architecture_grid, datasets
from sklearn_gtnn.metrics import n_params_scorer, neg_relative_l2_scorer
from sklearn_gtnn.plotting import BudgetDisplay


def main(
    budgets=(20, 60, 120, 180),
    neurons=("affine", "quadratic", "trigonometric"),
    **options,
) -> float:
    X, y = datasets.make_oscillatory(1200, noise=1e-4, random_state=0)
    search = GridSearchCV(
        GTNNRegressor(preset="function", effort=0.5, random_state=0).set_params(**options),
        architecture_grid(budgets, neurons=neurons, depths=[2]),
        scoring={"relative_error": neg_relative_l2_scorer, "n_params": n_params_scorer},
        refit=False,
        cv=KFold(3, shuffle=True, random_state=0),
        n_jobs=-1,
    )
    # All get the same effort, and those that need more say so.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        search.fit(X, y)

    results = search.cv_results_
    errors, sizes = -results["mean_test_relative_error"], results["mean_test_n_params"]
    print(f"{'neuron':14} budget  parameters  relative error")
    for params, size, error in zip(results["params"], sizes, errors, strict=True):
        print(f"{params['neuron']:14} {params['max_params']:6}  {size:10.0f}  {error:14.1e}")
    display = BudgetDisplay.from_search(search, group_by=["neuron"])
    display.ax_.set_title(f"sin(30πx) with noise of 1e-4, at effort={search.estimator.effort}")
    display.ax_.legend(loc="center left")
    display.figure_.savefig("budget_search.png", dpi=110)
    print("Saved budget_search.png")
    return errors.min()


if __name__ == "__main__":
    main()
