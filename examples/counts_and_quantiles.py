"""Made-up counts by the Poisson loss, and three quantiles of a skewed target from one fit."""

import numpy as np
from matplotlib import pyplot

from sklearn_gtnn import QTNNRegressor


def usual_calls(hour: np.ndarray) -> np.ndarray:
    return 0.1 + 8 * np.exp(-((hour - 10) ** 2) / 6) + 4 * np.exp(-((hour - 16) ** 2) / 4)


def main(**options) -> float:
    rng = np.random.default_rng(0)
    hour, grid = rng.uniform(0, 24, 2000), np.linspace(0, 24, 200)
    calls, waits = rng.poisson(usual_calls(hour)), rng.gamma(2, 1 + usual_calls(hour))
    X, X_grid = hour[:, None], grid[:, None]

    mean = QTNNRegressor(loss="poisson", random_state=0, **options).fit(X, calls)
    band = QTNNRegressor(loss="quantile", quantile=[0.05, 0.5, 0.95], random_state=0, **options)
    low, median, high = band.fit(X, waits).predict(X_grid).T

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
    left.plot(hour, calls, ".", color="0.7", markersize=2)
    left.plot(grid, mean.predict(X_grid), label="mean")
    left.set(title='loss="poisson"', xlabel="hour", ylabel="calls")
    right.plot(hour, waits, ".", color="0.7", markersize=2)
    right.plot(grid, median, label="median")
    right.fill_between(grid, low, high, alpha=0.25, linewidth=0, label="5% to 95%")
    right.set(title='loss="quantile"', xlabel="hour", ylabel="minutes of waiting")
    left.legend()
    right.legend()
    figure.savefig("counts_and_quantiles.png", dpi=100)

    new = rng.gamma(2, 1 + usual_calls(grid), (50, len(grid)))
    coverage = np.mean((low < new) & (new < high))
    print(f"The band holds {coverage:.1%} of new waits.")
    return coverage


if __name__ == "__main__":
    main()
