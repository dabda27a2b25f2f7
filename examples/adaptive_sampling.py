"""Find the minimum of Branin's function in 25 runs, each where improvement is most expected."""

import numpy as np
from matplotlib import pyplot
from scipy.stats import norm, qmc

from sklearn_gtnn import TTNNRegressor

LOW, HIGH, LEAST = [-5, 0], [10, 15], 0.397887


def branin(X: np.ndarray) -> np.ndarray:
    x, y = X.T
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def main(**options) -> float:
    rng = np.random.default_rng(0)
    X = qmc.scale(qmc.LatinHypercube(2, seed=0).random(10), LOW, HIGH)
    model = TTNNRegressor(warm_start=True, random_state=0, **options)
    while len(X) < 25:
        y, candidates = branin(X), rng.uniform(LOW, HIGH, (5000, 2))
        mean, deviation = model.fit(X, y).predict(candidates, return_std=True)
        z = (y.min() - mean) / deviation
        improvement = deviation * (z * norm.cdf(z) + norm.pdf(z))
        X = np.vstack([X, candidates[improvement.argmax()]])
        print(f"Run {len(X)}: the lowest so far is {branin(X).min():.4f}, of a possible {LEAST}")

    grid = np.stack(np.meshgrid(*np.linspace(LOW, HIGH, 100).T), -1)
    figure, ax = pyplot.subplots(figsize=(6, 4), layout="constrained")
    heights = np.log10(branin(grid.reshape(-1, 2))).reshape(100, 100)
    figure.colorbar(ax.contourf(*grid.T, heights.T, 12, cmap="Blues"), label="log₁₀ of the value")
    ax.plot(*X[:10].T, "wo", markeredgecolor="k", label="the first 10 runs")
    ax.plot(*X[10:].T, "C1o", markeredgecolor="k", label="the 15 that were chosen")
    figure.legend(loc="outside upper center", ncols=2)
    figure.savefig("adaptive_sampling.png", dpi=90)
    return branin(X).min() - LEAST


if __name__ == "__main__":
    main()
