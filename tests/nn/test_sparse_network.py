import numpy as np
import pytest
import torch
from helpers import NEURONS, random_network

from sklearn_gtnn.learners.sparse.conversion import as_sparse
from sklearn_gtnn.neurons import Affine, Quadratic
from sklearn_gtnn.nn import SparseArchitecture, SparseNetwork

X = torch.tensor(np.random.default_rng(0).normal(size=(20, 3)))


def test_one_neuron_by_hand():
    """The nodes are 1, x₀, x₁ and the neuron. The terms are w·x + b, psi and the output."""
    shape = SparseArchitecture(
        n_inputs=2, neurons=(Quadratic(),), widths=(1,), n_weights=4, n_products=(0,)
    )
    positions = torch.tensor([[1, 2, 3, 1], [0, 1, 2, 2]])
    weights, no_pairs = torch.tensor([2.0, 3, 5, 7]), torch.zeros(2, 0, dtype=torch.long)
    network = SparseNetwork(shape, weights, positions, no_pairs)
    # 5·relu(2x₀·(1 + 3x₁)) + 7x₀
    assert network(torch.tensor([[1.0, 1], [1, -1]])).tolist() == [[47], [7]]
    assert [name for name, _ in network.named_buffers()] == ["positions", "pairs"]


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_a_dense_network_keeps_its_function_and_its_size(neuron):
    dense = random_network([neuron] * 2, (4, 3), n_outputs=2, warped=True, activation="silu")
    sparse = as_sparse(dense)
    torch.testing.assert_close(sparse(X), dense(X))
    torch.testing.assert_close(sparse.transforms(X, 1), dense.transforms(X, 1))
    assert len(sparse.weights) == sparse.architecture.n_params == dense.architecture.n_params


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
@pytest.mark.parametrize("embedded", [False, True])
def test_compacting_drops_exactly_the_weights_of_no_effect(neuron, embedded):
    rng = np.random.default_rng(1)
    extras = {"embedded": True, "n_periodic": 2, "n_waves": 2} if embedded else {"warped": True}
    whole = as_sparse(random_network([neuron] * 2, (6, 6), activation="softplus", **extras))
    is_kept = rng.random(len(whole.weights)) < 0.4
    weights = torch.tensor(rng.uniform(0.1, 0.5, is_kept.sum()))
    sparse = whole.with_weights(weights, whole.positions[:, is_kept])
    (slopes,) = torch.autograd.grad(sparse(X).sum(), sparse.weights)
    compact = sparse.compacted()
    torch.testing.assert_close(compact(X), sparse(X))
    assert np.isin(weights[slopes != 0], compact.weights.detach()).all()
    assert len(compact.weights) < len(weights)
    assert compact.used_nodes()[4:].all()


def test_a_neuron_without_weights_in_psi_is_affine():
    affine = as_sparse(random_network([Affine()], (1,)))
    shape = SparseArchitecture(
        n_inputs=3, neurons=(Quadratic(),), widths=(1,), n_weights=6, n_products=(0,)
    )
    nodes, terms = affine.positions
    positions = torch.stack([nodes, 2 * terms])
    quadratic = SparseNetwork(shape, affine.weights.detach(), positions, affine.pairs)
    torch.testing.assert_close(quadratic(X), affine(X))
