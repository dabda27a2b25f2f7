"""A dense network as a sparse one, from which pruning starts."""

from dataclasses import fields

import torch

from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.nn.sparse_layout import SparseArchitecture


@torch.no_grad()
def as_sparse(network: Network) -> SparseNetwork:
    """For one stacked member. An embedding's scales are folded in."""
    dense = network.architecture
    blank = _without_weights(dense)
    shape, stages = blank.architecture, blank.architecture.stages
    matrix = torch.full(shape.matrix_shape, torch.nan, dtype=torch.float64)
    weights = {name: p[0].cpu().double() for name, p in network.named_parameters()}
    given = slice(1, stages[1].nodes.stop)
    scales = weights.get("embedding.scales.value", torch.ones(1, shape.n_inputs)).T
    if dense.warped:
        matrix[:1, stages[0].terms] = weights["warp.bends.value"]
    if dense.embedded:
        waves, terms = torch.arange(shape.n_waves), stages[1].terms
        matrix[:1, terms] = weights["embedding.phases.value"]
        inputs = 1 + torch.tensor(dense.wave_inputs).long()
        matrix[inputs, terms.start + waves] = weights["embedding.frequencies.value"][0]
    layers = zip(shape.of_kind("products"), shape.of_kind("layer"), strict=True)
    for index, (products, stage) in enumerate(layers):
        block, name = matrix[:, stage.terms], f"layers.{index}"
        n_maps = (bias := weights[f"{name}.maps.bias"]).shape[1]
        block[:1, :n_maps], block[given, :n_maps] = bias, weights[f"{name}.maps.weight"] * scales
        if (form := weights.get(f"{name}.form.weight")) is not None:
            block[products.nodes, n_maps : n_maps + stage.width] = form
        if (scalars := weights.get(f"{name}.scalars.value")) is not None:
            block[:1, -scalars.shape[1] :] = scalars
        given, scales = stage.nodes, torch.ones(1, 1)
    matrix[:1, stages[-1].terms] = weights["output.bias"]
    matrix[given, stages[-1].terms] = weights["output.weight"]
    if network.skip is not None:  # which then reads the inputs as the embedding clips them
        matrix[stages[0].nodes, stages[-1].terms] = weights["skip.weight"]
    matrix[0] -= shape.resting_terms()
    positions = (~matrix.isnan()).nonzero().T
    return blank.with_weights(matrix[positions[0], positions[1]], positions)


def _without_weights(dense: Architecture) -> SparseNetwork:
    """A quadratic form reads the products of the layer before it, or of the inputs and cosines."""
    counts = tuple(neuron.n_form_entries(n) for neuron, n, _ in dense.general_layers)
    sizes = {field.name: getattr(dense, field.name) for field in fields(dense)}
    sizes |= {"n_periodic": 1, "n_waves": len(dense.wave_inputs), "periodic_inputs": ()}
    shape = SparseArchitecture(**sizes, n_weights=0, n_products=counts)
    nothing = torch.zeros(2, 0, dtype=torch.long)
    pairs, given = [nothing], torch.arange(1, shape.stages[1].nodes.stop)
    for neuron, stage in zip(shape.neurons, shape.of_kind("layer"), strict=True):
        if neuron.form:
            is_full = neuron.form == "full"
            pairs.append(torch.cartesian_prod(given, given).T if is_full else given.expand(2, -1))
        given = torch.arange(stage.nodes.start, stage.nodes.stop)
    return SparseNetwork(shape, torch.zeros(0, dtype=torch.float64), nothing, torch.cat(pairs, 1))
