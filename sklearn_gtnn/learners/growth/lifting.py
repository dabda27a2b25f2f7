"""An affine network, as one of polynomial neurons with psi = 1.

Growth ends in a local minimum, and with more parameters to a neuron it can end in a worse one. So
at an explicit width the affine network is grown too, and the better of the two goes on.
"""

from dataclasses import replace

import torch

from sklearn_gtnn.learners.growth.sites import recast
from sklearn_gtnn.nn import Architecture, GeneralLayer, Network
from sklearn_gtnn.nn.neurons import Affine, Neuron


def can_lift(shape: Architecture) -> bool:
    """Whether its neurons are polynomial, and not all affine."""
    return all(neuron.is_polynomial for neuron in shape.neurons) and shape != as_affine(shape)


def as_affine(shape: Architecture) -> Architecture:
    return replace(shape, neurons=(Affine(),) * len(shape.neurons))


@torch.no_grad()
def lifted(affine: Network, neurons: tuple[Neuron, ...]) -> Network:
    """The network of these neurons that equals an affine one."""
    weights: dict[str, torch.Tensor] = {}
    like = affine.output.weight
    for index, (neuron, plain) in enumerate(zip(neurons, affine.layers, strict=False)):
        layer = GeneralLayer(
            neuron, plain.n_inputs, plain.width, device=like.device, dtype=like.dtype
        )
        weight, bias = map(layer.by_neuron, layer.maps.parameters())
        weight[:, :, 0], bias[:, :, 0] = plain.maps.parameters()
        maps, scalars = neuron.resting_terms()
        bias[:, :, 1:] = bias.new_tensor(maps)[:, None]
        if layer.scalars is not None:
            layer.by_neuron(layer.scalars.value).copy_(bias.new_tensor(scalars)[:, None])
        weights |= layer.state_dict(prefix=f"layers.{index}.")
    return recast(affine, weights, neurons=neurons)
