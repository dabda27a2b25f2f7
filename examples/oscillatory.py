"""Fit a damped chirp with a TTNN and with an MLPRegressor of the same size, and draw both."""

import warnings

import numpy as np
from matplotlib import pyplot
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gtnn import TTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error


def chirp(X: np.ndarray) -> np.ndarray:
    return np.sin(40 * np.pi * X[:, 0] ** 2) * np.exp(-X[:, 0])


def main(mlp_steps: int = 5000, **options) -> float:
    X = np.random.default_rng(0).uniform(size=(2000, 1))
    X_test = np.linspace(0, 1, 5000)[:, None]
    mlp = MLPRegressor(
        hidden_layer_sizes=(20, 20),
        activation="tanh",
        solver="lbfgs",
        alpha=0,
        tol=0,
        max_iter=mlp_steps,
        random_state=0,
    )
    models = {
        "TTNNRegressor": TTNNRegressor(max_params=500, random_state=0, **options),
        "MLPRegressor (tanh, L-BFGS)": make_pipeline(StandardScaler(), mlp),
    }
    figure, axes = pyplot.subplots(2, figsize=(9, 4.5), sharex=True, layout="constrained")
    for ax, color, (name, model) in zip(axes, ("C0", "C3"), models.items(), strict=True):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            prediction = model.fit(X, chirp(X)).predict(X_test)
        title = f"{name}: relative error {relative_l2_error(chirp(X_test), prediction):.1e}"
        print(title)
        ax.plot(X_test, chirp(X_test), color="0.8", linewidth=4, label="target")
        ax.plot(X_test, prediction, color=color, linewidth=1, label="fit")
        ax.set(title=title, ylim=(-1.1, 1.1))
        ax.legend(loc="lower left")
    figure.suptitle("sin(40πx²)·exp(−x) from 2,000 samples, with at most 500 parameters")
    figure.savefig("oscillatory.png", dpi=100)
    print("Saved oscillatory.png")
    return relative_l2_error(chirp(X_test), models["TTNNRegressor"].predict(X_test))


if __name__ == "__main__":
    main()
