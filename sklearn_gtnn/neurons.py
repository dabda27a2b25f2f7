"""Descriptions of neurons, for `GTNNRegressor(neuron=...)`."""

from sklearn_gtnn.nn.neurons import (
    Affine,
    Cubic,
    Fan,
    Gaussian,
    Neuron,
    Quadratic,
    Trigonometric,
    Wavelet,
)

__all__ = ["Affine", "Cubic", "Fan", "Gaussian", "Neuron", "Quadratic", "Trigonometric", "Wavelet"]
