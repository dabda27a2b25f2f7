"""Each network against a NumPy transcription of its equation, one row and neuron at a time."""

import numpy as np
import pytest
import torch
from helpers import NEURONS, Lorentzian, random_network, random_rows
from scipy.special import erf, expit

from sklearn_gtnn import neurons
from sklearn_gtnn.nn import ACTIVATIONS

SIGMA = {
    "relu": lambda t: np.maximum(t, 0),
    "softplus": lambda t: np.log1p(np.exp(t)),
    "elu": lambda t: np.where(t > 0, t, np.expm1(t)),
    "gelu": lambda t: t * (1 + erf(t / np.sqrt(2))) / 2,
    "silu": lambda t: t * expit(t),
    "tanh": np.tanh,
    "logistic": expit,
    "identity": lambda t: t,
}
X = random_rows(7).x


def transform(layer, m, x, member):
    def own(parameter):
        return parameter.detach().numpy()[member][:, m :: layer.width]

    affine, *z = x @ own(layer.maps.weight) + own(layer.maps.bias)[0]
    q = own(layer.form.weight)[:, 0] if layer.form else None
    c = own(layer.scalars.value)[0] if layer.scalars else None
    match layer.neuron:
        case neurons.Affine():
            return affine
        case neurons.Quadratic():
            return affine * z[0]
        case neurons.Cubic(rank="full"):
            return affine * (x @ q.reshape(len(x), len(x)) @ x + z[0])
        case neurons.Cubic():
            return affine * (c @ np.square(z[1:]) + z[0])
        case neurons.Trigonometric(n_terms=None):
            return affine * np.sin(z[0])
        case neurons.Trigonometric(n_terms=n):
            return affine * (c[:n] @ np.sin(z) + c[n:] @ np.cos(z))
        case neurons.Gaussian():
            return affine * np.exp(-(z[0] ** 2) / 2)
        case neurons.Wavelet():
            return affine * (1 - z[0] ** 2) * np.exp(-(z[0] ** 2) / 2)
        case neurons.Fan():
            return affine * z[0] + q @ (x * x) + c[0]
        case Lorentzian():
            return affine / (1 + z[0] ** 2)


def stacked(network, x, member=0):
    """Equation 2.12."""
    for layer in network.layers:
        x = SIGMA[layer.activation](
            np.array([transform(layer, m, x, member) for m in range(layer.width)])
        )
    weight, bias = (p.detach().numpy()[member] for p in network.output.parameters())
    return x @ weight + bias[0]


def branched(network, x):
    """Equation 4.1."""
    first, second = network.layers
    a, beta = (p.detach().numpy()[0, 0] for p in second.parameters())
    alpha, total = network.output.weight.detach().numpy()[0], 0
    for i in range(second.width):
        own = range(i, first.width, second.width)
        phi = sum(a[m] * max(transform(first, m, x, 0), 0) for m in own)
        total = total + alpha[i] * max(phi + beta[i], 0)
    return total


@pytest.mark.parametrize("widths", [(5,), (4, 3), (3, 4, 2)])
@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_stacked_members_follow_their_equation(neuron, widths):
    network = random_network(
        [neuron] * len(widths), widths, n_members=2, n_outputs=2, activation="elu"
    )
    expected = np.array([[stacked(network, x, member) for x in X.numpy()] for member in (0, 1)])
    np.testing.assert_allclose(network.member_outputs(X).detach(), expected, rtol=1e-11)
    np.testing.assert_allclose(network(X).detach(), expected.mean(0), rtol=1e-11)


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_branched_follows_its_equation(neuron):
    network = random_network([neuron], (3, 6), branched=True)
    expected = [branched(network, x) for x in X.numpy()]
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(network(X).detach(), expected, rtol=1e-11)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation_with_a_different_neuron_per_layer(activation):
    network = random_network(
        [neurons.Wavelet(), neurons.Cubic("full")], (4, 3), activation=activation
    )
    np.testing.assert_allclose(
        network(X).detach(), [stacked(network, x) for x in X.numpy()], rtol=1e-11
    )


@pytest.mark.parametrize("is_branched", [False, True])
@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_gradients_match_finite_differences(neuron, is_branched):
    layers = [neuron] * (2 - is_branched)
    network = random_network(layers, (2, 2), branched=is_branched, activation="tanh")
    names = [name for name, _ in network.named_parameters()]

    def forward(x, *parameters):
        return torch.func.functional_call(network, dict(zip(names, parameters, strict=True)), x)

    assert torch.autograd.gradcheck(
        forward, (X[:2].clone().requires_grad_(), *network.parameters())
    )


@pytest.mark.parametrize("neuron", NEURONS[1:], ids=repr)
def test_constant_psi_reduces_to_an_fnn(neuron):
    """Theorem 3.1."""
    general, plain = (random_network([kind] * 2, (4, 3)) for kind in (neuron, neurons.Affine()))
    general.output.load_state_dict(plain.output.state_dict())
    for layer, ordinary in zip(general.layers, plain.layers, strict=True):
        layer.reset_parameters()
        weight, bias = map(layer.by_neuron, layer.maps.parameters())
        weight.zero_()
        bias[:, :, 0] = 1
        bias[:, :, 1:] = bias.new_tensor(neuron.resting_terms()[0])[:, None]
        if layer.form:
            layer.form.weight.detach().zero_()
        psi = layer.transform(torch.zeros(1, 1, layer.n_inputs, dtype=torch.float64)).detach()
        assert (psi - 1).abs().max() < 0.45
        weight[:, :, 0] = ordinary.maps.weight.detach() / psi
        bias[:, :, 0] = ordinary.maps.bias.detach() / psi
    torch.testing.assert_close(general(X), plain(X))
