"""A surrogate from twelve runs, with its 90% band, without and with the runs' derivatives."""

import numpy as np
from matplotlib import pyplot

from sklearn_gtnn import TTNNRegressor


def response(x: np.ndarray) -> np.ndarray:
    return np.sin(14 * x) * np.exp(-1.5 * x) + 0.6 * np.exp(-(((x - 0.55) / 0.12) ** 2))


def main(**options) -> float:
    x, grid = np.r_[np.linspace(0, 0.35, 6), np.linspace(0.75, 1, 6)], np.linspace(0, 1, 400)
    slopes = (response(x + 1e-6) - response(x - 1e-6)) / 2e-6
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for ax, name, gradient in zip(
        axes, ("Values", "Values and slopes"), (None, slopes), strict=True
    ):
        model = TTNNRegressor(random_state=0, **options)
        model.fit(x[:, None], response(x), y_gradient=gradient)
        mean, band = model.predict(grid[:, None]), model.predict_interval(grid[:, None]).T
        error = np.sqrt(np.mean((mean - response(grid)) ** 2))
        print(title := f"{name}: RMSE {error:.1e}")
        ax.fill_between(grid, *band, alpha=0.25, linewidth=0, label="90% band")
        ax.plot(grid, response(grid), "--", color="0.3", linewidth=1, label="truth")
        ax.plot(grid, mean, label="fit")
        ax.plot(x, response(x), "ko", markersize=4, label="runs")
        ax.set(title=title, xlabel="x")
    axes[1].legend()
    figure.savefig("surrogate.png", dpi=100)
    return error


if __name__ == "__main__":
    main()
