"""The closed forms, against brute force."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import NEURONS, random_rows
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from sklearn_gtnn.methods.random_features import evidence, fitting
from sklearn_gtnn.methods.random_features.average import Fit
from sklearn_gtnn.methods.random_features.layer import RandomLayer
from sklearn_gtnn.methods.random_features.observations import observe
from sklearn_gtnn.methods.random_features.regression import regress
from sklearn_gtnn.methods.random_features.scales import Hyperprior, Scales
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.work import WorkBudget

VECTOR = Hyperprior(3).start(1, -3) + np.linspace(-0.3, 0.3, 20)
SCALES = Scales.of(VECTOR)


def layer_of(width, neuron=NEURONS[4]):
    shape = Architecture(n_inputs=3, neurons=(neuron,), widths=(1,), activation="silu", warped=True)
    return RandomLayer(shape, width, np.array([1e9, 1e9, 2]), (0, 0))


def task_of(rows):
    return fitting.Task(layer_of(1).shape, rows, WorkBudget(1, Clock()), seed=0)


def system_of(rows):
    (system,) = observe(rows, 99, tilts=rows.x[:, 0])
    return system


def covariance_of(layer, system, scales=SCALES):
    design = system.stencil.design(partial(layer.features, scales))
    return design, design @ design.T + torch.from_numpy(np.add(*system.noise(scales))).diag()


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_the_network_computes_the_features(neuron):
    layer, x, weights = layer_of(7, neuron), random_rows(20).x, random_rows(8, 2).y
    expected = layer.features(SCALES, x) @ weights[:-1] + weights[-1]
    torch.testing.assert_close(layer.network(SCALES, weights)(x), expected)


@pytest.mark.parametrize("codes", [None, [0, 0, 0, 1, 2, 2, 3, 3, 3, 4, 4, 1]])
@pytest.mark.parametrize("width", [5, 40])
def test_leave_one_out_errors_equal_refits(width, codes):
    rows = replace(random_rows(12), groups=codes and torch.tensor(codes))
    design, covariance = covariance_of(layer_of(width), system := system_of(rows))
    found, groups = regress(design, system, SCALES), torch.tensor(codes or range(12))
    for row in range(12):
        others = groups != groups[row]
        gain = torch.linalg.solve(covariance[others][:, others], covariance[others, row])
        torch.testing.assert_close(found.errors[row], rows.y[row] - gain @ rows.y[others])
        torch.testing.assert_close(
            found.variances[row], covariance[row, row] - gain @ covariance[others, row]
        )
    torch.testing.assert_close(found.weights, design.T @ torch.linalg.solve(covariance, rows.y))


@pytest.mark.parametrize("extra", ["nothing", "variance", "gradient"])
@pytest.mark.parametrize("neuron", [NEURONS[0], NEURONS[2], NEURONS[4], NEURONS[5]], ids=repr)
def test_the_cost_is_the_marginal_likelihood_and_has_its_gradient(neuron, extra):
    rows = random_rows(10)
    known = {"variance": rows.x[:, :1] ** 2, "gradient": rows.x.where(rows.x > 0, np.nan)[:, None]}
    system = system_of(replace(rows, **{k: v for k, v in known.items() if k == extra}))
    design, covariance = covariance_of(layer := layer_of(30, neuron), system)
    y = system.targets[:, 0].numpy()
    best_signal = y @ np.linalg.solve(covariance, y) / len(y)
    signal = np.exp(SCALES.signal[0]) if extra == "variance" else best_signal
    normal = multivariate_normal(cov=signal * covariance.numpy())
    expected = -normal.logpdf(y) - len(y) / 2 * np.log(2 * np.pi)
    value, gradient = evidence.cost(layer, SCALES, system)
    assert value == pytest.approx(expected)
    assert float(regress(design, system, SCALES).costs) == pytest.approx(expected)
    numeric = approx_fprime(VECTOR, lambda v: evidence.cost(layer, Scales.of(v), system)[0], 1e-6)
    np.testing.assert_allclose(gradient, numeric, rtol=1e-3, atol=1e-3)


def test_the_hyperpriors_pull_inverts_the_covariance_of_its_draws():
    prior, rng = Hyperprior(3), np.random.default_rng(0)
    covariance = np.cov([prior.offsets(rng) for _ in range(4000)], rowvar=False)
    scaled = np.array([prior.pull(row) for row in covariance]) * prior.deviation
    np.testing.assert_allclose((scaled.T / prior.deviation)[:-1, :-1], np.eye(19), atol=0.15)


def test_the_posterior_is_the_mean_of_the_members_gaussian_processes(monkeypatch):
    monkeypatch.setattr(Posterior, "given", partial(Posterior.given, least_signal=0))
    x, task = random_rows(14).x[10:], task_of(random_rows(10))
    members = [task.solve(task.layer(30, index), VECTOR + index / 2, None) for index in range(2)]
    expected = 0
    for member in members:
        scales = Scales.of(member.vector)
        design, covariance = covariance_of(member.layer, member.observations, scales)
        new = torch.cat([member.layer.features(scales, x), torch.ones(4, 1)], 1)
        explained = new @ design.T @ torch.linalg.solve(covariance, design @ new.T)
        expected += member.signals * (new @ new.T - explained) / 2
    posterior = Fit(task, members)._posterior(torch.ones(1), torch.float64)
    factors = posterior.factors(x) * posterior.amplitudes
    torch.testing.assert_close(factors @ factors.T, expected)
    torch.testing.assert_close(posterior.std(x)[:, 0] ** 2, expected.diagonal())


def test_only_the_rows_that_were_fitted_move_when_left_out(monkeypatch):
    monkeypatch.setattr(fitting, "_most_rows", lambda width: 10)
    task = task_of(rows := random_rows(19))
    fit = Fit(task, [task.solve(task.layer(30, index), VECTOR, None) for index in range(2)])
    left_out = fit.network(rows.x).detach() + fit.left_out_shifts
    torch.testing.assert_close((rows.y - left_out)[::2], fit.errors, atol=1e-5, rtol=1e-5)
    assert not fit.left_out_shifts[1::2].any()
