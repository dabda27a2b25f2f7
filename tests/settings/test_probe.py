import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_friedman1

from sklearn_gtnn import datasets
from sklearn_gtnn.methods import probe
from sklearn_gtnn.preprocessing.samples import merge_rows
from sklearn_gtnn.training.pace import Clock


def findings(X, y, limit=None):
    return probe.probe(merge_rows(X, y, np.ones(len(y))), True, Clock(limit))


def sampled(function, n_rows, n_inputs):
    X = np.random.default_rng(0).uniform(1, 2, (n_rows, n_inputs))
    return X, function(X)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: make_friedman1(1500, random_state=0), "function"),
        (lambda: make_friedman1(1500, noise=1, random_state=0), "table"),
        (lambda: datasets.make_shock_turbulence(), "function"),
        (lambda: datasets.make_shock_waves(n_features=2, random_state=0), "function"),
        (lambda: datasets.make_gaussian_peaks(3000, noise=0.05, random_state=0), "table"),
        (
            lambda: (
                np.linspace(0, 1, 2000)[:, None],
                1.0 * (np.random.default_rng(0).random(2000) < 0.02),
            ),
            "table",
        ),
        (lambda: datasets.make_oscillatory(n_features=5, random_state=0), "function"),
        (lambda: datasets.make_oscillatory(n_features=5, random_state=7), "function"),
        (lambda: make_friedman1(60, n_features=5, random_state=0), "function"),
        (lambda: sampled(lambda X: np.sin(X[:, 0]), 5, 1), "function"),
        (lambda: sampled(lambda X: ((X - 1.5) ** 2).sum(1), 1000, 30), "function"),
        (lambda: make_friedman1(400, noise=2, random_state=0), "table"),
        (lambda: load_diabetes(return_X_y=True), "table"),
    ],
)
def test_noise_is_told_from_structure(make, expected):
    assert findings(*make()).is_function == (expected == "function")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda X: X[:, 0] ** 9 * X[:, 1] ** -4 * X[:, 2] ** 2.5, True),
        (lambda X: np.sin(3 * X).sum(1) + 3, False),
        # Under noise, the logarithm would estimate a median.
        (lambda X: X[:, 0] ** 9 * np.random.default_rng(1).lognormal(0, 0.5, len(X)), False),
    ],
)
def test_the_logarithm_is_taken_where_it_fits_better_and_there_is_no_noise(function, expected):
    assert findings(*sampled(function, 80, 3)).takes_logarithm == expected


@pytest.mark.parametrize(
    ("n_rows", "n_inputs", "noise"), [(64, 8, 0.3), (100, 10, 1), (150, 30, 1)]
)
@pytest.mark.parametrize("link", [np.positive, np.exp])
def test_a_noisy_line_on_few_rows_is_no_function(n_rows, n_inputs, noise, link):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_inputs))
    y = link(X.sum(1) / n_inputs**0.5 + noise * rng.normal(size=n_rows))
    assert findings(X, y) == probe.Findings()


def test_the_same_data_is_probed_once_unless_it_was_cut_short(monkeypatch):
    probes, counts = [], []
    monkeypatch.setattr(probe, "_findings", {})
    monkeypatch.setattr(probe, "_examine", lambda *data: probes.append(data) or probe.Findings())
    X, y = sampled(lambda X: X[:, 0], 50, 5)
    for targets, limit in [(y, 0.0), (y, None), (y, None), (y**2, None)]:
        findings(X, targets, limit)
        counts.append(len(probes))
    assert counts == [1, 2, 2, 3]
