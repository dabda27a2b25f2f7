"""A ReLU network without kinks.

relu(g) - relu(-g) = g, so mirrored pairs hold a network that has no activation. With a psi such as
the sine that network is smooth, and on a smooth target half as many neurons can be far better.
"""

from dataclasses import replace

import torch

from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.neurons import Affine, Cubic, Fan, Quadratic
from sklearn_gtnn.training.growth.grower import Grower
from sklearn_gtnn.training.growth.starts import carrier_start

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
    plan = replace(like.plan, max_params=like.max_params / 2, patience=4)
    start = carrier_start(shape, like.rows, plan, like.rng)
    grower = Grower(start, like.rows, like.validation, plan, like.allowance, like.rng)
    grower.run(work)
    grower.restore_best()
    return like.on_network(mirrored(grower.network))


@torch.no_grad()
def mirrored(network: Network) -> Network:
    """The ReLU network that equals a shallow one with no activation."""
    shape, like = network.architecture, network.output.weight
    width = shape.widths[0]
    doubled = replace(shape, widths=(2 * width,), activation="relu")
    twins = Network(doubled, start="zero", device=like.device, dtype=like.dtype)
    twins.load_state_dict(network.state_dict())
    layer = twins.layers[0]
    layer.extend(network.layers[0])
    for parameter in layer.maps.parameters():
        layer.by_neuron(parameter)[:, :, 0, width:] *= -1
    twins.output.assign("weight", torch.cat([like, -like], 1))
    return twins
