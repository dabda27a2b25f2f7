"""The small networks from which growth starts."""

import math
from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.methods.greedy.grower import Grower
from sklearn_gtnn.methods.greedy.limits import Limits
from sklearn_gtnn.methods.greedy.placement import Placer
from sklearn_gtnn.methods.greedy.sampling import FEWEST_ROWS, Sampler
from sklearn_gtnn.methods.greedy.sites import Site, append_neurons
from sklearn_gtnn.nn import Architecture, GeneralLayer, Network
from sklearn_gtnn.training.gauss_newton.least_squares import residuals, solve_output
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.work import WorkBudget

# A deep network's first layer starts with this many placed neurons, or this many for each axis.
_FIRST_NEURONS = 6
_MOST_AXES = 12
_PARABOLA_LOSS = 1e-3
# Past its bend by this much, an activation such as ReLU or SiLU is nearly linear.
_LINEAR_AT = 3.0
# The prior and the steepest slope of neurons that are placed for another solver.
_PLACED_PRIOR, _PLACED_STEEPNESS = 1e-4, 50


def shallow_start(
    shape: Architecture, rows: Rows, limits: Limits, rng: np.random.Generator
) -> Network:
    """One neuron a layer, and a few placed in the first; later layers just pass the sum along.

    A deep network thus starts as a shallow one, and bends its later layers where that pays.
    """
    smallest = replace(
        shape, widths=(1, shape.widths[1]) if shape.branched else (1,) * len(shape.widths)
    )
    network = _passing_along(_random_network(smallest, rows, rng), rows)
    counts = [
        n for n in range(1, 1 + _FIRST_NEURONS) if limits.allow(_first_width(smallest, 1 + n))
    ]
    if len(shape.neurons) > 1 and counts:
        placer, sample = Placer.for_rows(len(rows), 0, rng), Sampler(rows, rng).draw(FEWEST_ROWS)
        placer.add(
            network, 0, sample, placer.offer(Site(network, 0, sample), counts[-1]), counts[-1]
        )
    return network


def has_axes_start(shape: Architecture, limits: Limits) -> bool:
    suits = len(shape.neurons) > 1 and not shape.embedded and 1 < shape.n_inputs <= _MOST_AXES
    return suits and limits.allow(_first_width(shape, 2 * shape.n_inputs))


def axes_start(
    shape: Architecture, rows: Rows, limits: Limits, rng: np.random.Generator
) -> Network:
    """A first layer that gives every coordinate and its square.

    Second-layer neurons can then be placed on distances, which makes round fronts and peaks cheap.
    """
    n_axes = shape.n_inputs
    most = max(
        n for n in range(2, 1 + _FIRST_NEURONS) if limits.allow(_first_width(shape, n * n_axes))
    )
    pattern = _parabola(shape, most, rows, rng)
    network = _random_network(_first_width(shape, pattern.width * n_axes), rows, rng)
    layer = network.layers[0]
    for (name, parameter), source in zip(
        layer.named_parameters(), pattern.parameters(), strict=True
    ):
        copies = layer.by_neuron(parameter).unflatten(-1, (n_axes, pattern.width)).zero_()
        # In a full Q, an input's own square is every (n_axes + 1)th entry.
        stride = n_axes + 1 if copies.shape[1] > n_axes else 1
        for axis in range(n_axes):
            entry = axis * stride if name.endswith("weight") else 0
            copies[0, entry, :, axis] = pattern.by_neuron(source)[0, 0]
    return _passing_along(network, rows)


def placed_network(shape: Architecture, rows: Rows, rng: np.random.Generator) -> Network:
    """Gentle neurons, placed but not tuned, for any solver to train."""
    network, sampler = (
        shallow_start(shape, rows, Limits(widths=shape.widths), rng),
        Sampler(rows, rng),
    )
    placer = Placer.for_rows(min(len(rows) // 3, 3 * _PLACED_STEEPNESS), _PLACED_PRIOR, rng)
    for _ in range(max(shape.widths).bit_length() + 1):  # each pass can double a layer
        sample = sampler.draw(FEWEST_ROWS)
        placer.grow(network, sample, shape.n_params, list(shape.widths))
        solve_output(network, sample, placer.prior)
    pad(network, shape.widths, rng)
    return network


def pad(network: Network, widths: tuple[int, ...], rng: np.random.Generator) -> None:
    """Reach `widths` with neurons that have no effect yet."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    layers = replace(network.architecture, widths=widths).general_layers
    for index, (_, _, width) in enumerate(layers):
        layer = network.layers[index]
        if width > layer.width:
            extra = GeneralLayer(
                layer.neuron, layer.n_inputs, width - layer.width, dtype=torch.float64
            )
            extra.reset_parameters(generator)
            append_neurons(network, index, extra.to(layer.maps.weight))


def _random_network(shape: Architecture, rows: Rows, rng: np.random.Generator) -> Network:
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    return Network(shape, generator=generator, device=rows.x.device, dtype=rows.x.dtype)


def _first_width(shape: Architecture, width: int) -> Architecture:
    """With one neuron in each later layer."""
    later = shape.widths[1:] if shape.branched else (1,) * (len(shape.widths) - 1)
    return replace(shape, widths=(width, *later))


@torch.no_grad()
def _passing_along(network: Network, rows: Rows) -> Network:
    """Bias the later layers to where their activation is nearly linear, and connect the output."""
    shape = network.architecture
    linear_at = 0.0 if shape.activation in ("tanh", "logistic") else _LINEAR_AT
    if shape.branched:
        network.layers[1].weights.value.div_(_LINEAR_AT)
        network.layers[1].offsets.value.add_(linear_at)
        solve_output(network, rows, _PLACED_PRIOR)
    elif shape.depth > 2:
        for index, layer in enumerate(network.layers[1:]):
            layer.maps.weight.mul_(0.01)  # not zero, since placement needs a gradient
            weight, bias = map(layer.by_neuron, layer.maps.parameters())
            weight[:, :, 0] += float(index > 0)
            bias[:, :, 0] = 0 if index else linear_at
        network.output.weight.fill_(_LINEAR_AT)
        assert network.output.bias is not None
        network.output.bias.add_((residuals(network, rows) * rows.weight[0]).sum(0))
    return network


def _parabola(shape: Architecture, most: int, like: Rows, rng: np.random.Generator) -> GeneralLayer:
    """The fewest neurons that give both t and t² on the range of a standardised input."""
    t = torch.linspace(-2, 2, 100, dtype=like.x.dtype, device=like.x.device)[:, None]
    rows = Rows(t, torch.cat([t, t * t], 1), torch.ones_like(t)[None]).normalized()
    small = replace(shape, n_inputs=1, n_outputs=2, neurons=shape.neurons[:1], widths=(1,))
    network, budget = _random_network(small, rows, rng), WorkBudget(math.inf, Clock())
    for width in range(2, most + 1):
        grower = Grower(network, rows, None, Limits(widths=(width,)), budget, rng)
        grower.round(math.inf)
        if grower.best.assessment.loss < _PARABOLA_LOSS:
            break
    return grower.best.network.layers[0]
