"""A whole curve as the output: a damped wave at 150 times, by its damping and its frequency."""

import numpy as np

from sklearn_gtnn import TTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error


def simulate(X: np.ndarray) -> np.ndarray:
    t = np.linspace(0, 5, 150)
    return np.exp(-X[:, :1] * t) * np.cos((1 + 3 * X[:, 1:]) * t)


def main(**options) -> float:
    X, X_test = np.random.default_rng(0).random((2, 200, 2))
    model = TTNNRegressor(random_state=0, **options).fit(X, simulate(X))
    error = relative_l2_error(simulate(X_test), model.predict(X_test))
    print(f"200 new curves from 200 runs: relative error {error:.1e}")
    return error


if __name__ == "__main__":
    main()
