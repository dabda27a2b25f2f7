from functools import partial

import numpy as np
import pytest

from sklearn_gtnn import datasets

CASES = [
    (datasets.make_oscillatory, 1),
    (partial(datasets.make_oscillatory, n_features=5), 5),
    (datasets.make_shock_turbulence, 1),
    (datasets.make_gaussian_peaks, 1),
    (partial(datasets.make_gaussian_peaks, n_features=2), 2),
    (datasets.make_shock_waves, 1),
    (partial(datasets.make_shock_waves, n_features=2), 2),
]


@pytest.mark.parametrize("n_rows", [1, 501])
@pytest.mark.parametrize(("make", "n_features"), CASES)
def test_shapes_seeds_and_noise(make, n_features, n_rows):
    X, y = make(n_rows, sampling="random", random_state=0)
    assert (X.shape, y.shape) == ((n_rows, n_features), (n_rows,))
    assert np.abs(X).max() <= 1
    X_again, noisy = make(n_rows, sampling="random", noise=0.1, random_state=0)
    np.testing.assert_array_equal(X_again, X)
    assert 0 < np.abs(noisy - y).max() < 0.5


def test_the_sine_has_thirty_waves_on_a_grid():
    np.testing.assert_allclose(
        datasets.make_oscillatory(121)[1], [0, 1, 0, -1] * 30 + [0], atol=1e-12
    )


def test_the_ball_is_filled_evenly():
    X, y = datasets.make_oscillatory(n_features=5, random_state=0)
    radii = np.linalg.norm(X, axis=1)
    np.testing.assert_allclose(np.quantile(radii**5, [0.1, 0.5, 1]), [0.1, 0.5, 1], atol=0.01)
    np.testing.assert_allclose(y, np.sin(8 * np.pi * radii**2), atol=1e-12)


def test_the_shock_and_its_waves_are_where_they_belong():
    X, density = datasets.make_shock_turbulence(5000)
    x = X[:, 0]
    assert x[np.diff(density).argmin()] == pytest.approx(0.638, abs=0.003)
    behind = density[(x > -0.36) & (x < 0.62)]
    assert (behind.min(), behind.max()) == pytest.approx((1.35, 1.68), abs=0.03)
    np.testing.assert_allclose(
        density[x > 0.66], 1 + 0.1 * np.sin(100 * np.pi * x[x > 0.66]), atol=0.01
    )


def test_a_peak_stands_on_the_broad_seventh():
    X, y = datasets.make_gaussian_peaks(101)
    assert y[np.isclose(X[:, 0], -0.16)] == pytest.approx(1.2 + 0.1 * np.exp(-(1.01**2) / 0.72))


def test_plateaus_fall_by_a_fifth():
    X, y = datasets.make_shock_waves()
    middles = np.linspace(-0.964, 0.839, 10) + 0.04
    np.testing.assert_allclose(np.interp(middles, X[:, 0], y), 0.8 ** np.arange(10), rtol=1e-4)
    X, y = datasets.make_shock_waves(n_features=2, random_state=0)
    second = np.abs(X[:, 0] - (-0.952 + 1.764 / 9 + 0.04)) < 0.005
    np.testing.assert_allclose(
        y[second], 0.8 * (0.2 + 0.8 * np.exp(-4 * X[second, 1] ** 2)), rtol=1e-3
    )


def test_an_unknown_case_is_refused():
    with pytest.raises(ValueError, match=r"n_features must be one of \[1, 5\]"):
        datasets.make_oscillatory(n_features=2)
