"""A ReLU network of cubic neurons that starts as a cubic spline.

With psi = (w·x + b)², a neuron is relu(w·x + b)³, whose kink is smooth. Growth doesn't find such
neurons one by one, since they are only of use together.
"""

from collections.abc import Generator
from dataclasses import replace

import torch
from torch import Tensor

from sklearn_gtnn.methods.greedy.grower import Grower
from sklearn_gtnn.methods.greedy.halving import Contender
from sklearn_gtnn.methods.greedy.limits import affordable_width
from sklearn_gtnn.methods.greedy.sites import recast
from sklearn_gtnn.methods.greedy.starts import shallow_start
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.neurons import Affine, Cubic, Neuron
from sklearn_gtnn.training.gauss_newton.least_squares import solve_output

_FEWEST_KNOTS, _MOST_KNOTS = 8, 1000


class Cubed(Neuron):
    """A cubic neuron whose psi is tied to its affine factor."""

    n_maps = 0

    def forward(self, affine: Tensor, *terms: Tensor) -> Tensor:
        return affine * affine * affine


def can_cube(shapes: list[Architecture], grower: Grower) -> bool:
    """Whether ReLU is all that is allowed, and is shallow, of cubic neurons with a full Q."""
    shape = grower.best.network.architecture
    suits = all(s.activation == "relu" for s in shapes) and shape.depth == 2 and not shape.embedded
    suits = suits and type(shape.neurons[0]) is Cubic and shape.neurons[0].form == "full"
    return (
        suits
        and not (grower.limits.widths or grower.is_exact)
        and _n_knots(grower) >= _FEWEST_KNOTS
    )


def grow_cubed(like: Contender, work: float) -> Generator[Contender, None, Contender]:
    """Find knots with plain neurons, cube them, and untie their psi; a third of the work each."""
    (grower,) = like.growers
    shape, budget = grower.best.network.architecture, grower.budget
    plain = replace(shape, neurons=(Affine(),), widths=(_n_knots(grower),))
    limits = replace(grower.limits, max_params=plain.n_params)
    start = shallow_start(plain, grower.rows, limits, grower.rng)
    finder = Contender(lambda: [grower.on(start, limits)], is_shown=False)
    yield from finder.rounds(work / 3, budget)
    cubed = _cubed(finder.networks()[0])
    solve_output(cubed, grower.rows)
    spline = Contender(lambda: [grower.on(cubed, limits)], lambda n: untied(n, shape.neurons[0]))
    spline.growers[0].polish(work / 3)
    if spline.score > finder.score:  # the target isn't smooth from one knot to the next
        return like
    yield from spline.rounds(work / 3, budget)
    free = Contender(lambda: [grower.on(spline.networks()[0])])
    free.growers[0].polish(work / 3)
    yield free
    return free


def _n_knots(grower: Grower) -> int:
    shape = grower.best.network.architecture
    most = replace(shape, widths=(_MOST_KNOTS,)).n_params
    return affordable_width(shape, min(grower.limits.max_params, most))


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
