"""A dense network in C: a function for each stage, over matrices of weights."""

from itertools import accumulate

import torch

from sklearn_gtnn.export.c_equations import neuron_equations
from sklearn_gtnn.export.c_source import Source
from sklearn_gtnn.nn import MonotoneLayer, Network
from sklearn_gtnn.nn.layers import Branches, GeneralLayer


def add_dense_member(source: Source, network: Network) -> None:
    source.add("products")
    if network.monotone is not None:
        _add_monotone(source, network.monotone)
    _add_member(source, network, _add_stages(source, network))


def _add_monotone(source: Source, layer: MonotoneLayer) -> None:
    inner, outer = (part.matrix(torch.float64) for part in (layer.terms, layer.total))
    n_rising, n_terms = inner.shape[1:]
    source.add(
        "monotone",
        n_locals=3 * n_terms + 2 * n_rising,
        inputs=torch.tensor(layer.inputs),
        signs=torch.tensor(layer.signs),
        rises=torch.stack([layer.centers.value, layer.log_slopes.value.exp()], -1),
        context=layer.context.weight,
        term_bias=layer.terms.bias,
        term_weight=inner,
        total_weight=outer,
        n_constrained=len(layer.inputs),
        n_rising=n_rising,
        n_terms=n_terms,
        n_outputs=outer.shape[2],
        width=layer.context.weight.shape[1],
    )


def _add_stages(source: Source, network: Network) -> dict[str, int]:
    """Add a function for each stage before the output layer. Return their names and widths."""
    shape, stages = network.architecture, {}
    if network.monotone is not None:
        free = torch.tensor(shape.free_inputs).long()
        source.add("free", inputs=free, n_inputs=shape.n_inputs, n_free=shape.n_free)
        stages["free"] = max(shape.n_free, 1)  # C has no empty arrays
    if network.warp is not None:
        source.add("warp", n_inputs=shape.n_free, bends=network.warp.bends.value)
        stages["warp"] = shape.n_free
    if network.embedding is not None:
        frequencies, phases, scales = network.embedding.parameters()
        sizes: dict = {
            "n_inputs": shape.n_free,
            "wave_inputs": torch.tensor(shape.wave_inputs).long(),
        }
        waves = torch.stack([frequencies, phases], -1)
        sizes |= {"n_waves": phases.shape[2]}
        source.add("embedding", n_locals=shape.n_free, waves=waves, scales=scales, **sizes)
        stages["embedding"] = scales.shape[2]
    for index, layer in enumerate(network.layers, start=1):
        label = "branches" if isinstance(layer, Branches) else f"layer{index}"
        if isinstance(layer, Branches):
            weights, offsets = layer.parameters()
            sizes = {"n_inputs": weights.shape[2], "width": layer.width}
            source.add("branches", n_locals=0, weights=weights, offsets=offsets, **sizes)
        else:
            _add_layer(source, label, layer)
        stages[label] = layer.width
    return stages


def _add_layer(source: Source, label: str, layer: GeneralLayer) -> None:
    neuron, optional = layer.neuron, {"form": "", "form_back": "", "scalars": ""}
    (value, slopes), arrays = neuron_equations(neuron), dict(layer.maps.named_parameters())
    n_locals = len(slopes) * (layer.width + 1) + neuron.n_scalars
    if layer.form is not None:
        first, second = ("p / N", "p % N") if neuron.form == "full" else ("p", "p")
        arrays["form"], n_products = layer.form.weight, layer.form.weight.shape[1]
        n_locals += n_products
        fields = {"label": label, "n_products": n_products, "first": first, "second": second}
        optional["form"] = source.filled("form", **fields)
        optional["form_back"] = source.filled("form back", **fields)
    if layer.scalars is not None:
        arrays["scalars"] = layer.scalars.value
        optional["scalars"] = source.filled("scalars", label=label, n_scalars=neuron.n_scalars)
    for kind, values in arrays.items():
        source.add("array", label=f"{label}_{kind}", values=values)
    source.add(
        "layer",
        n_locals=n_locals,
        label=label,
        n_inputs=layer.n_inputs,
        width=layer.width,
        n_maps=1 + neuron.n_maps,
        n_terms=len(slopes),
        value=value,
        slopes="".join(
            f"        terms[{k} * WIDTH + j] = dz * ({s});\n" for k, s in enumerate(slopes)
        ),
        **optional,
    )


def _add_member(source: Source, network: Network, stages: dict[str, int]) -> None:
    """Stage i goes from the values h<i> to the next."""
    shape, output = network.architecture, network.output
    widths = [shape.n_inputs, *stages.values()]
    calls = [f"    {source.name}_{stage}(m, h{i}, h{i + 1}" for i, stage in enumerate(stages)]
    skip = output.weight.new_zeros(shape.n_members, shape.n_inputs, shape.n_outputs)
    if network.skip is not None:
        skip[:, shape.free_inputs] = network.skip.weight
    monotone = f"    {source.name}_monotone(m, h0, h{len(stages)}, y, k, "
    *starts, end = accumulate(widths, initial=shape.n_inputs)
    source.n_derivatives = end - shape.n_inputs
    source.add(
        "member",
        n_locals=sum(stages.values()),
        weight=output.weight,
        bias=torch.zeros_like(skip[:, 0]) if output.bias is None else output.bias,
        skip=skip,
        monotone=f"{monotone}0, 0);\n" if network.monotone else "",
        monotone_back=f"{monotone}dx, dh{len(stages)});\n" if network.monotone else "",
        n_inputs=shape.n_inputs,
        n_outputs=shape.n_outputs,
        width=shape.n_last,
        last=len(stages),
        values=", ".join(f"h{i}[{width}]" for i, width in enumerate(widths) if i),
        derivatives=", ".join(f"*dh{i} = dx + {start}" for i, start in enumerate(starts)),
        forward="".join(f"{call}, 0, 0);\n" for call in calls),
        backward="".join([f"{call}, dh{i + 1}, dh{i});\n" for i, call in enumerate(calls)][::-1]),
    )
