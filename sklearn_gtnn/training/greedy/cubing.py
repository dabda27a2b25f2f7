"""A ReLU network of cubic neurons that starts as a cubic spline.

With psi = (w·x + b)², a neuron is relu(w·x + b)³, whose kink is smooth. Growth doesn't find such
neurons one by one, since they are only of use together.
"""

from dataclasses import replace

import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.neurons import Affine, Cubic, Neuron
from sklearn_gtnn.training.greedy.grower import Grower, exhaust
from sklearn_gtnn.training.greedy.placement import affordable_width
from sklearn_gtnn.training.greedy.sites import recast
from sklearn_gtnn.training.greedy.starts import grow_aside

_FEWEST_KNOTS = 8
# The shares of the work for finding the knots, and for exchanging them once they are cubed.
_FINDING_SHARE, _EXCHANGE_SHARE = 0.35, 0.5
_SETTLING_STEPS = 25


class Cubed(Neuron):
    """A cubic neuron whose psi is tied to its affine factor."""

    n_maps = 0

    def forward(self, affine: Tensor, *terms: Tensor) -> Tensor:
        return affine * affine * affine


def can_cube(grower: Grower) -> bool:
    shape = grower.network.architecture
    is_cubic = type(shape.neurons[0]) is Cubic and shape.neurons[0].form == "full"
    if not is_cubic or shape.depth != 2:
        return False
    return affordable_width(shape, grower.max_params) >= _FEWEST_KNOTS


def grow_cubed(like: Grower, work: float) -> Grower | None:
    """Find knots with plain neurons, cube them, and untie their psi. None if cubing does harm."""
    shape = like.network.architecture
    n_knots = affordable_width(shape, like.max_params)
    plain = replace(shape, neurons=(Affine(),), widths=(n_knots,))
    finder = grow_aside(like, plain, plain.n_params, _FINDING_SHARE * work)
    spline = _settled(finder.on_network(_cubed(finder.network)))
    if spline.best_score > finder.best_score:  # the target isn't smooth from one knot to the next
        return None
    spline.run(_EXCHANGE_SHARE * work)
    spline.restore_best()
    return _settled(like.on_network(untied(spline.network, shape.neurons[0])))


@torch.no_grad()
def untied(spline: Network, neuron: Neuron) -> Network:
    """The network of cubic neurons, each with a full Q, that equals one of `Cubed` neurons."""
    w, b = spline.layers[0].maps.parameters()
    weights = {
        "layers.0.maps.weight": torch.cat([w, 2 * b * w], 2),
        "layers.0.maps.bias": torch.cat([b, b * b], 2),
        "layers.0.form.weight": (w[:, :, None] * w[:, None]).flatten(1, 2),
    }
    return recast(spline, weights, neurons=(neuron,))


@torch.no_grad()
def _cubed(plain: Network) -> Network:
    """The same knots, with unit slopes and no output yet."""
    w, b = plain.layers[0].maps.parameters()
    slopes = w.norm(dim=1, keepdim=True).clamp(min=1e-3 * b.abs() + 1e-30)
    weights = {
        "layers.0.maps.weight": w / slopes,
        "layers.0.maps.bias": b / slopes,
        "output.weight": torch.zeros_like(plain.output.weight),
    }
    return recast(plain, weights, neurons=(Cubed(),))


def _settled(grower: Grower) -> Grower:
    rows = grower.sampler.draw(grower.sampler.size(grower.network.architecture.n_params))
    # The prior follows the error, so the output must fit before tuning starts.
    grower.refit_output(rows)
    grower.assess()
    with grower.pausing(grower.allowance.left / 4):
        exhaust(grower.tune(rows, _SETTLING_STEPS, patient=True))
    grower.restore_best()
    return grower
