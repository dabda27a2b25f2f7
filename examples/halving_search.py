"""Give every architecture a quick fit, and only the best few a thorough one."""

from sklearn.datasets import make_friedman1
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV

from sklearn_gtnn import GTNNRegressor, architecture_grid
from sklearn_gtnn.plotting import BudgetDisplay


def main(**options) -> float:
    X, y = make_friedman1(1500, noise=0.5, random_state=0)
    search = HalvingGridSearchCV(
        GTNNRegressor(preset="table", random_state=0, **options),
        architecture_grid(2000, widths=["auto", 8, 64], X=X, y=y, plain=False),
        resource="effort",
        min_resources=1,
        max_resources=5,
        factor=5,
        cv=3,
        n_jobs=-1,
        return_train_score=False,
    ).fit(X, y)
    for n_candidates, effort in zip(search.n_candidates_, search.n_resources_, strict=True):
        print(f"{n_candidates} candidates at effort={effort}")
    print(f"Best: {search.best_params_}, R² {search.best_score_:.3f}")
    BudgetDisplay.from_search(search).figure_.savefig("halving_search.png", dpi=90)
    return search.best_score_


if __name__ == "__main__":
    main()
