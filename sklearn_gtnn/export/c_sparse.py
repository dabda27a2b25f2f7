"""A sparse network in C: lists of weights, so that the work follows the weights that remain."""

import torch

from sklearn_gtnn.export.c_equations import neuron_equations
from sklearn_gtnn.export.c_source import Source
from sklearn_gtnn.nn import SparseNetwork
from sklearn_gtnn.nn.sparse_layout import Stage


def add_sparse_member(source: Source, network: SparseNetwork) -> None:
    shape, (nodes, terms) = network.architecture, network.positions
    order, (n_nodes, n_terms) = terms.argsort(stable=True), shape.matrix_shape
    starts = torch.searchsorted(terms[order], torch.arange(n_terms + 1))
    source.add("sparse weights", weights=network.weights[order], nodes=nodes[order], starts=starts)
    inputs, *hidden, outputs = shape.stages
    labels = []
    for index, stage in enumerate(hidden):
        # An empty layer is written too, since it is what uses the activation.
        if stage.width or stage.neuron:
            labels.append(label := f"stage{index}")
            _add_stage(source, label, stage, network)
    source.n_derivatives = n_nodes
    source.add(
        "sparse member",
        n_locals=n_nodes,
        n_inputs=inputs.width,
        n_nodes=n_nodes,
        n_outputs=outputs.width,
        first_output=outputs.terms.start,
        is_warped=int(shape.warped),
        is_clipped=int(shape.embedded),
        forward="".join(f"    {source.name}_{label}(h, 0);\n" for label in labels),
        backward="".join(f"    {source.name}_{label}(h, dh);\n" for label in labels[::-1]),
    )


def _add_stage(source: Source, label: str, stage: Stage, network: SparseNetwork) -> None:
    shape = network.architecture
    place = {"label": label, "node": stage.nodes.start, "width": stage.width}
    if stage.kind == "products":
        first = int((shape.product_nodes() < stage.nodes.start).sum())
        source.add(
            "sparse products", n_locals=0, pairs=network.pairs.T[first:][: stage.width], **place
        )
    elif stage.neuron is None:
        source.add("sparse waves", n_locals=0, term=stage.terms.start, **place)
    else:
        value, slopes = neuron_equations(stage.neuron)
        n_terms = len(slopes) + stage.neuron.n_scalars
        resting = shape.resting_terms()[stage.terms][:: max(stage.width, 1)]
        source.add(
            "sparse layer",
            n_locals=2 * n_terms,
            term=stage.terms.start,
            n_terms=n_terms,
            n_slopes=len(slopes),
            resting=resting,
            scalars=f"        const double *s = t + {len(slopes)};\n"
            * bool(stage.neuron.n_scalars),
            value=value,
            slopes="".join(f"        dt[{k}] = {slope};\n" for k, slope in enumerate(slopes)),
            **place,
        )
