from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import NEURONS, random_network

from sklearn_gtnn.methods.mixed_points import mixed_points
from sklearn_gtnn.methods.sparse.examples import Examples
from sklearn_gtnn.methods.sparse.jacobian import SparseJacobian
from sklearn_gtnn.methods.sparse.starts import as_sparse
from sklearn_gtnn.methods.sparse.surgery import pruned, regrown
from sklearn_gtnn.neurons import Affine
from sklearn_gtnn.nn import SparseArchitecture, SparseNetwork


def drawn(x, y):
    rng = np.random.default_rng(0)
    return Examples(x, y, torch.tensor(rng.uniform(0.5, 2, y.shape))).draw(10**6, rng)


def linear(weights):
    """With a weight from each of the first of 4 inputs to the output."""
    shape = SparseArchitecture(
        n_inputs=4, neurons=(Affine(),), widths=(0,), n_weights=len(weights), n_products=(0,)
    )
    nodes = 1 + torch.arange(len(weights))
    positions = torch.stack([nodes, 0 * nodes])
    return SparseNetwork(shape, torch.tensor(weights).double(), positions, positions[:, :0])


@pytest.fixture
def x():
    """Inputs 0 and 1 are nearly equal, and so are 2 and 3."""
    values = np.random.default_rng(0).normal(size=(200, 4))
    return torch.tensor(values[:, [0, 0, 2, 2]] + 0.01 * values[:, [1, 3, 3, 1]])


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_the_normal_equations_are_autograds(neuron, x):
    shape = {"n_inputs": 4, "n_outputs": 2, "warped": True, "activation": "tanh"}
    network = as_sparse(random_network([neuron] * 2, (2, 2), **shape))
    rows = drawn(x[:9], x[:9, :2] ** 2)

    def residuals(weights):
        outputs = torch.func.functional_call(network, {"weights": weights}, (rows.x,))
        return ((rows.y - outputs) * rows.weight[0].sqrt()).sum(1)

    expected = -torch.autograd.functional.jacobian(residuals, network.weights)
    curvature, descent = SparseJacobian(network, rows).normal_equations()
    torch.testing.assert_close(curvature.tril(), (expected.T @ expected).tril())
    torch.testing.assert_close(descent, expected.T @ residuals(network.weights))


def test_pruning_removes_a_redundant_weight_before_a_small_one_and_makes_up_for_it(x):
    network = linear([3.0, 2, 0.5])
    smaller = pruned(network, SparseJacobian(network, drawn(x, network(x).detach())), 2, 0)
    assert smaller.positions[0].tolist() == [1, 3]
    np.testing.assert_allclose(smaller.weights.detach(), [5, 0.5], atol=0.01)


def test_regrowth_passes_over_a_weight_that_another_pick_explains(x):
    network, y = linear([]), x @ x.new_tensor([[2.0], [2], [1], [0]])
    network = SparseNetwork(
        replace(network.architecture, n_weights=1),
        x.new_zeros(1),
        torch.zeros(2, 1, dtype=torch.long),
        network.pairs,
    )
    larger = regrown(network, SparseJacobian(network, drawn(x, y)), 2, 0)
    assert [(node - 1) // 2 for node in larger.positions[0, 1:].tolist()] == [0, 1]
    assert larger.weights.tolist() == [0, 0, 0]


@pytest.mark.parametrize("is_local", [True, False])
def test_new_points_keep_levels_whole_and_stay_near_the_range(is_local):
    rng = np.random.default_rng(0)
    x = torch.tensor(np.c_[rng.random(12), np.eye(3)[rng.integers(3, size=12)]])
    points, _ = mixed_points(x, np.array([0, 1, 1, 1]), [1], 300, is_local, rng)
    assert {tuple(row) for row in points[:, 1:].tolist()} == {(1, 0, 0), (0, 1, 0), (0, 0, 1)}
    low, high = x[:, 0].aminmax()
    beyond = torch.maximum(low - points[:, 0], points[:, 0] - high).max() / (high - low)
    assert beyond <= 0 if is_local else 0 < beyond <= 0.3
    assert len(points[:, 0].unique()) > 200
