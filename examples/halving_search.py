"""Search many architectures on few rows, and only the best on all of them."""

from sklearn.datasets import make_friedman1
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import HalvingGridSearchCV

from sklearn_gtnn import GTNNRegressor, architecture_grid


def main(**options) -> float:
    X, y = make_friedman1(2700, noise=0.5, random_state=0)
    search = HalvingGridSearchCV(
        GTNNRegressor(preset="table", random_state=0, **options),
        architecture_grid(1000, widths=[8, 16], n_features=X.shape[1]),
        cv=3,
        n_jobs=-1,
        random_state=0,
    ).fit(X, y)
    print(f"{search.n_candidates_} candidates on {search.n_resources_} rows")
    print(f"Best: {search.best_params_}, R² {search.best_score_:.3f}")
    return search.best_score_


if __name__ == "__main__":
    main()
