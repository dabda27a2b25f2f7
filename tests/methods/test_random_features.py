"""The closed forms, against brute force."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import NEURONS, random_rows
from scipy.stats import multivariate_normal

from sklearn_gtnn.methods.random_features import evidence, fitting
from sklearn_gtnn.methods.random_features.layer import RandomLayer, Scales, hyperprior
from sklearn_gtnn.methods.random_features.observations import observe
from sklearn_gtnn.methods.random_features.regression import regress
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.rows import Rows

VECTOR = hyperprior(3, 0.5)[0] + torch.linspace(-0.3, 0.3, 18)
VECTOR[-1] = -3
SCALES = Scales.of(VECTOR)


def layer_of(width, neuron=NEURONS[4]):
    shape = Architecture(n_inputs=3, neurons=(neuron,), widths=(1,), activation="silu", warped=True)
    return RandomLayer(shape, width, torch.tensor([1e9, 1e9, 2]), np.random.default_rng(0))


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_the_network_computes_the_features(neuron):
    layer, x, weights = layer_of(7, neuron), random_rows(20).x, random_rows(8, 2).y
    expected = layer.features(SCALES, x) @ weights[:-1] + weights[-1]
    torch.testing.assert_close(layer.network(SCALES, weights)(x), expected)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("width", [5, 40])
def test_leave_one_out_errors_equal_refits(width, grouped):
    rows = random_rows(12)
    groups = torch.arange(12) // (3 if grouped else 1)
    (system,) = observe(Rows(rows.x, rows.y, rows.weight, 1, groups if grouped else None), 99)
    design = system.design(partial(layer_of(width).features, SCALES))
    found, covariance = regress(design, system, 0.1), design @ design.T + 0.1 * system.noise.diag()
    for row in range(12):
        others = groups != groups[row]
        gain = torch.linalg.solve(covariance[others][:, others], covariance[others, row])
        torch.testing.assert_close(found.errors[row], rows.y[row] - gain @ rows.y[others])
        torch.testing.assert_close(
            found.variances[row], covariance[row, row] - gain @ covariance[others, row]
        )
    torch.testing.assert_close(found.weights, design.T @ torch.linalg.solve(covariance, rows.y))


def test_the_cost_is_the_marginal_likelihood_and_has_its_gradient():
    layer, (system,) = layer_of(30), observe(random_rows(10), 99)
    design, y = system.design(partial(layer.features, SCALES)), system.targets[:, 0].numpy()
    covariance = (design @ design.T + (SCALES.noise.exp() * system.noise).diag()).numpy()
    covariance *= y @ np.linalg.solve(covariance, y) / 10
    expected = -multivariate_normal(cov=covariance).logpdf(y) - 5 * np.log(2 * np.pi * np.e)

    def cost(vector):
        return evidence._cost(layer, Scales.of(vector), system)

    assert float(cost(VECTOR)) == pytest.approx(expected)
    assert torch.autograd.gradcheck(cost, VECTOR.clone().requires_grad_())


def test_the_posterior_is_a_gaussian_processs():
    layer, x = layer_of(30), random_rows(14).x
    features = torch.cat([layer.features(SCALES, x), torch.ones(14, 1)], 1)
    prior, noise = features @ features.T, x.new_full([10], 0.01)
    gain = torch.linalg.solve(prior[:10, :10] + noise.diag(), prior[:10, 10:])
    posterior = Posterior(layer.network(SCALES, x.new_ones(31, 1)), x[:10], noise, x.new_ones(1))
    factors = posterior.factors(x[10:])
    torch.testing.assert_close(factors @ factors.T, prior[10:, 10:] - prior[10:, :10] @ gain)


def test_only_the_rows_that_were_fitted_move_when_left_out(monkeypatch):
    monkeypatch.setattr(fitting, "_most_rows", lambda width: 10)
    rows, shape = random_rows(19), layer_of(30).shape
    fit = fitting.solve(shape, rows, fitting.fresh_start(3, 0), width=30, seed=0)
    left_out = fit.network(rows.x).detach() + fit.left_out_shifts
    torch.testing.assert_close((rows.y - left_out)[::2], fit.errors, atol=1e-5, rtol=1e-5)
    assert not fit.left_out_shifts[1::2].any()
