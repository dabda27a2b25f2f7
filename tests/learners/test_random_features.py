"""The closed forms, against brute force."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import NEURONS, random_rows

from sklearn_gtnn.learners.random_features import members
from sklearn_gtnn.learners.random_features.layer import RandomLayer, prior
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.nn import Architecture

VECTOR = prior(3)[0] + torch.tensor(np.r_[np.linspace(-0.3, 0.3, 18), 6])


def layer_of(width, neuron=NEURONS[4], index=0):
    shape = Architecture(n_inputs=3, neurons=(neuron,), widths=(1,), activation="silu", warped=True)
    return RandomLayer(shape, width, np.array([1e9, 1e9, 2]), (0, index))


def covariance_of(member):
    design = member.observations.design(member.layer, member.vector)
    return design, design @ design.T + member.relative_noise.diag()


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_the_network_computes_the_features(neuron):
    layer, x, weights = layer_of(7, neuron), random_rows(20).x, random_rows(8, 2).y
    expected = layer.features(VECTOR, x) @ weights[:-1] + weights[-1]
    torch.testing.assert_close(layer.network(VECTOR, weights)(x), expected)


@pytest.mark.parametrize("extra", ["nothing", "variance", "gradient"])
@pytest.mark.parametrize("width", [5, 40])
def test_a_row_is_left_out_with_its_derivatives(width, extra):
    rows = replace(random_rows(12), groups=torch.arange(12))
    known = {"variance": rows.x[:, :1] ** 2, "gradient": rows.x.where(rows.x > 0, np.nan)[:, None]}
    rows = replace(rows, **{name: value for name, value in known.items() if name == extra})
    member = members.solved(layer_of(width), VECTOR, rows)
    covariance, system = covariance_of(member)[1], member.observations
    for row in range(12):
        others = system.groups != row
        gain = torch.linalg.solve(covariance[others][:, others], covariance[others, row])
        variance = covariance[row, row] - gain @ covariance[others, row]
        torch.testing.assert_close(member.errors[row], rows.y[row] - gain @ system.targets[others])
        torch.testing.assert_close(member.variances[row], variance * member.signals)


def test_the_posterior_is_the_mean_of_the_members_gaussian_processes(monkeypatch):
    monkeypatch.setattr(Posterior, "given", partial(Posterior.given, least_signal=0))
    x, rows = random_rows(14).x[10:], replace(random_rows(10), groups=torch.arange(10))
    found = [members.solved(layer_of(30, index=i), VECTOR + i / 2, rows) for i in range(2)]
    expected = 0
    for member in found:
        design, covariance = covariance_of(member)
        new = torch.cat([member.layer.features(member.vector, x), torch.ones(4, 1)], 1)
        explained = new @ design.T @ torch.linalg.solve(covariance, design @ new.T)
        expected += member.signals * (new @ new.T - explained) / 2
    uncertainty, _ = members.uncertainty_of(found, rows, inflation=1)
    posterior, expected = uncertainty.posterior, expected * uncertainty.spread.item()
    factors = posterior.factors(x) * posterior.amplitudes
    torch.testing.assert_close(factors @ factors.T, expected)
    torch.testing.assert_close(posterior.std(x)[:, 0] ** 2, expected.diagonal())
