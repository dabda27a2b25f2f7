"""The small networks from which growth starts."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Architecture, GeneralLayer, Network
from sklearn_gtnn.training.gauss_newton.least_squares import residuals, solve_output
from sklearn_gtnn.training.greedy.allowance import Allowance
from sklearn_gtnn.training.greedy.grower import Grower, Plan, exhaust
from sklearn_gtnn.training.greedy.placement import Placer
from sklearn_gtnn.training.greedy.sampling import Sampler
from sklearn_gtnn.training.greedy.sites import Site, append_neurons
from sklearn_gtnn.training.rows import Rows

MAX_AXES = 12
_MAX_NEURONS_PER_AXIS = 6


def random_network(shape: Architecture, rows: Rows, rng: np.random.Generator) -> Network:
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    return Network(shape, generator=generator, device=rows.x.device, dtype=rows.x.dtype)


def carrier_start(shape: Architecture, rows: Rows, plan: Plan, rng: np.random.Generator) -> Network:
    """One neuron a layer, and a few placed in the first; later layers just pass the sum along.

    A deep network thus starts as a shallow one, and bends its later layers where that pays.
    """
    smallest = (1, shape.widths[1]) if shape.branched else (1,) * len(shape.widths)
    network = random_network(replace(shape, widths=smallest), rows, rng)
    _make_carriers(network, rows)
    if len(shape.neurons) > 1:
        placer, sample = Placer(1e-6, max(3, len(rows) / 10), rng), Sampler(rows, rng).draw(1500)
        if count := max(n for n in range(7) if n == 0 or _fits(shape, 1 + n, plan)):
            placer.add(network, 0, sample, placer.offer(Site(network, 0, sample), count), count)
    return network


def grow_aside(like: Grower, shape: Architecture, max_params: float, work: float) -> Grower:
    """A network of another shape, grown on the same rows and allowance, to be made into a rival."""
    plan = replace(like.plan, max_params=max_params, patience=4)
    start = carrier_start(shape, like.rows, plan, like.rng)
    grower = Grower(start, like.rows, like.validation, plan, like.allowance, like.rng)
    grower.run(work)
    grower.restore_best()
    return grower


def axes_start(
    shape: Architecture, rows: Rows, plan: Plan, allowance: Allowance, rng: np.random.Generator
) -> Network | None:
    """A first layer that gives every coordinate and its square, or None if none fits.

    Second-layer neurons can then be placed on distances, which makes round fronts and peaks cheap.
    """
    if len(shape.neurons) < 2 or shape.embedded or not 1 < shape.n_inputs <= MAX_AXES:
        return None
    return on_axes(fit_parabola(shape, rows.x, allowance, rng), shape, rows, plan, rng)


def on_axes(
    pattern: GeneralLayer, shape: Architecture, rows: Rows, plan: Plan, rng: np.random.Generator
) -> Network | None:
    """A first layer with a copy of the pattern's neurons on each axis, or None if none fits."""
    width, n_axes = pattern.width, shape.n_inputs
    if not _fits(shape, width * n_axes, plan):
        return None
    widths = (width * n_axes,) + (1,) * (len(shape.widths) - 1)
    network = random_network(replace(shape, widths=widths), rows, rng)
    layer = network.layers[0]
    for (name, parameter), source in zip(
        layer.named_parameters(), pattern.parameters(), strict=True
    ):
        copies = layer.by_neuron(parameter).unflatten(-1, (n_axes, width)).zero_()
        # In a full Q, an input's own square is every (n_axes + 1)th entry.
        stride = n_axes + 1 if copies.shape[1] > n_axes else 1
        for axis in range(n_axes):
            entry = axis * stride if name.endswith("weight") else 0
            copies[0, entry, :, axis] = pattern.by_neuron(source)[0, 0]
    _make_carriers(network, rows)
    return network


def placed_network(shape: Architecture, rows: Rows, rng: np.random.Generator) -> Network:
    """Gentle neurons, placed but not tuned, for any solver to train."""
    network = carrier_start(shape, rows, Plan(widths=shape.widths), rng)
    placer, sampler = Placer(1e-4, min(max(3, len(rows) / 10), 50), rng), Sampler(rows, rng)
    for _ in range(12):
        sample = sampler.draw(2000)
        goal = min(2 * network.architecture.n_params + 50, shape.n_params)
        placer.grow(network, sample, goal, list(shape.widths))
        solve_output(network, sample, placer.prior)
    pad(network, shape.widths, rng)
    return network


def pad(network: Network, widths: tuple[int, ...], rng: np.random.Generator) -> None:
    """Reach `widths` with neurons that have no effect yet."""
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    for index, (_, _, width) in enumerate(
        replace(network.architecture, widths=widths).general_layers
    ):
        layer = network.layers[index]
        if width > layer.width:
            extra = GeneralLayer(
                layer.neuron, layer.n_inputs, width - layer.width, dtype=torch.float64
            )
            extra.reset_parameters(generator)
            append_neurons(network, index, extra.to(layer.maps.weight))


def _fits(shape: Architecture, first_width: int, plan: Plan) -> bool:
    if plan.widths:
        return first_width <= plan.widths[0]
    return replace(shape, widths=(first_width, *shape.widths[1:])).n_params <= plan.max_params


@torch.no_grad()
def _make_carriers(network: Network, rows: Rows) -> None:
    """Put the later layers where their activation is nearly linear, and open to the output."""
    shape = network.architecture
    linear_at = 0.0 if shape.activation in ("tanh", "logistic") else 3.0
    if shape.branched:
        network.layers[1].weights.value.mul_(0.3)
        network.layers[1].offsets.value.add_(linear_at)
        solve_output(network, rows, 1e-3)
    elif shape.depth > 2:
        for index, layer in enumerate(network.layers[1:]):
            layer.maps.weight.mul_(0.01)
            weight, bias = map(layer.by_neuron, layer.maps.parameters())
            weight[:, :, 0] += float(index > 0)
            bias[:, :, 0] = 0 if index else linear_at
        network.output.weight.fill_(3)
        assert network.output.bias is not None
        network.output.bias.add_((residuals(network, rows) * rows.weight[0]).sum(0))


def fit_parabola(
    shape: Architecture, like: Tensor, allowance: Allowance, rng: np.random.Generator
) -> GeneralLayer:
    """The fewest neurons that give both t and t² on the range of a standardised input."""
    t = torch.linspace(-2, 2, 100, dtype=like.dtype, device=like.device)[:, None]
    rows = Rows(t, torch.cat([t, t * t], 1), torch.ones_like(t)[None]).normalized()
    small = replace(shape, n_inputs=1, n_outputs=2, neurons=shape.neurons[:1], widths=(1,))
    grower = Grower(random_network(small, rows, rng), rows, None, Plan(), allowance, rng)
    for width in range(2, _MAX_NEURONS_PER_AXIS + 1):
        grower.placer.grow(grower.network, rows, 1e9, [width])
        exhaust(grower.tune(rows, 10))
        grower.assess()
        if grower.verdict.loss < 1e-3:
            break
    return grower.network.layers[0]
