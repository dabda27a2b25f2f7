"""The test functions of Wang and Gu's paper, in the manner of scikit-learn's generators."""

from sklearn_gtnn.datasets._cases import (
    make_gaussian_peaks,
    make_oscillatory,
    make_shock_turbulence,
    make_shock_waves,
)

__all__ = ["make_gaussian_peaks", "make_oscillatory", "make_shock_turbulence", "make_shock_waves"]
