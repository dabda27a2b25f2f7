"""Look at a model with your own neuron, and differentiate it."""

import numpy as np
import torch
from matplotlib import pyplot

from sklearn_gtnn import GTNNRegressor
from sklearn_gtnn.neurons import Neuron
from sklearn_gtnn.plotting import FitDisplay, LossDisplay, MeshDisplay


class Lorentzian(Neuron):
    def psi(self, z: torch.Tensor) -> torch.Tensor:
        return 1 / (1 + z**2)


def hill(X: np.ndarray) -> np.ndarray:
    return np.exp(-4 * X[:, 0] ** 2 - 8 * (X[:, 1] - X[:, 0] ** 2) ** 2)


def main(**options) -> float:
    X = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    model = GTNNRegressor(neuron=Lorentzian(), max_params=150, random_state=0, **options)
    model.fit(X, hill(X))
    value, deviation = model.predict([[0.0, 0.25]], return_std=True)
    print(f"At (0, 0.25): {value[0]:.4f} ± {deviation[0]:.4f}, truly {np.exp(-0.5):.4f}")
    print(f"Its gradient: {model.predict_gradient([[0.0, 0.25]])[0]}, truly (0, -2.426)")

    figure, axes = pyplot.subplots(2, 2, figsize=(9, 7), layout="constrained")
    FitDisplay.from_estimator(model, X, hill, ax=axes[0])
    MeshDisplay.from_estimator(model, X, ax=axes[1, 0])
    LossDisplay.from_estimator(model, ax=axes[1, 1])
    figure.savefig("inspect_model.png", dpi=90)
    return abs(value[0] - np.exp(-0.5))


if __name__ == "__main__":
    main()
