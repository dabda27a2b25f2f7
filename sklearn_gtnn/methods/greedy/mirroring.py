"""A ReLU network without kinks.

relu(g) - relu(-g) = g, so mirrored pairs hold a network that has no activation. With a psi such as
the sine that network is smooth, and on a smooth target half as many neurons can be far better.
"""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from sklearn_gtnn.methods.greedy.limits import Limits
from sklearn_gtnn.methods.greedy.sites import append_neurons, reader, recast
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.neurons import Fan

_FEWEST_PAIRS = 4


def can_mirror(shapes: list[Architecture], limits: Limits) -> bool:
    """Whether shallow ReLU is all that is allowed, of neurons that need no activation."""
    shape = shapes[0]
    suits = all(s.activation == "relu" for s in shapes) and shape.depth == 2 and not limits.widths
    suits = suits and not shape.neurons[0].is_polynomial
    return suits and limits.allow(replace(shape, widths=(2 * _FEWEST_PAIRS,)))


def mirrored(network: Network) -> Network:
    """The ReLU network that equals a shallow one with no activation."""
    twins = recast(network, {}, activation="relu")
    width, device = network.architecture.widths[0], network.output.weight.device
    add_twins(twins, 0, torch.arange(width, device=device))
    return twins


@torch.no_grad()
def add_twins(network: Network, index: int, neurons: Tensor) -> None:
    """For each of these neurons, relu(g), add a twin -relu(-g): the pair gives g."""
    twins = copy.deepcopy(network.layers[index])
    twins.keep(neurons)
    for parameter in twins.maps.parameters():
        twins.by_neuron(parameter)[:, :, 0] *= -1
    if isinstance(twins.neuron, Fan):  # its last two terms are added to the product
        for parameter in (*twins.form.parameters(), *twins.scalars.parameters()):
            parameter.neg_()
    append_neurons(network, index, twins)
    outgoing = reader(network, index).weight
    outgoing[:, -len(neurons) :] = -outgoing[:, neurons]
