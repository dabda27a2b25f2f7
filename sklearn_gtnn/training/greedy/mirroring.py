"""A ReLU network without kinks.

relu(g) - relu(-g) = g, so mirrored pairs hold a network that has no activation. With a psi such as
the sine that network is smooth, and on a smooth target half as many neurons can be far better.
"""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.neurons import Affine, Cubic, Fan, Quadratic
from sklearn_gtnn.training.greedy.grower import Grower
from sklearn_gtnn.training.greedy.sites import append_neurons, reader, recast
from sklearn_gtnn.training.greedy.starts import grow_aside

# Without an activation, any number of these make one polynomial of low degree.
_POLYNOMIAL = (Affine, Quadratic, Cubic, Fan)
_FEWEST_PAIRS = 4


def can_mirror(grower: Grower) -> bool:
    shape = grower.network.architecture
    if shape.depth > 2 or isinstance(shape.neurons[0], _POLYNOMIAL):
        return False
    return replace(shape, widths=(2 * _FEWEST_PAIRS,)).n_params <= grower.max_params


def grow_mirrored(like: Grower, work: float) -> Grower:
    """Grow a network with no activation on half of the budget, and turn it into one with ReLU."""
    shape = replace(like.network.architecture, activation="identity")
    grower = grow_aside(like, shape, like.max_params / 2, work)
    return like.on_network(mirrored(grower.network))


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
