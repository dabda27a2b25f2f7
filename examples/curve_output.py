"""A whole curve as the output: a damped wave at 150 times, by its damping and its frequency."""

import numpy as np
from matplotlib import pyplot

from sklearn_gtnn import TTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error

TIMES = np.linspace(0, 5, 150)


def simulate(X: np.ndarray) -> np.ndarray:
    return np.exp(-X[:, :1] * TIMES) * np.cos((1 + 3 * X[:, 1:]) * TIMES)


def main(**options) -> float:
    X, X_test = np.random.default_rng(0).random((2, 200, 2))
    model = TTNNRegressor(random_state=0, **options).fit(X, simulate(X))
    error = relative_l2_error(simulate(X_test), model.predict(X_test))
    print(title := f"200 new curves from 200 runs: relative error {error:.1e}")

    figure, ax = pyplot.subplots(figsize=(7, 3.4), layout="constrained")
    true = ax.plot(TIMES, simulate(X_test[:4]).T, color="0.85", linewidth=5)
    predicted = ax.plot(TIMES, model.predict(X_test[:4]).T, color="C0", linewidth=1)
    ax.legend([true[0], predicted[0]], ["four of them", "predicted"])
    ax.set(title=title, xlabel="time")
    figure.savefig("curve_output.png", dpi=90)
    return error


if __name__ == "__main__":
    main()
