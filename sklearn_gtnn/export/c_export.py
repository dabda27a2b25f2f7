"""A network as C99 source. Only numbers and a checked name go into it, never a user's text."""

import re
import textwrap
from importlib.resources import files
from string import Template

import torch
from torch import Tensor

from sklearn_gtnn.export.c_equations import ACTIVATIONS, LINKS, neuron_equations
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.layers import Branches, GeneralLayer
from sklearn_gtnn.nn.scaling import ScaledNetwork, Scaler

# The template's parts begin at lines such as "/* [form] */".
_PART = re.compile(r"^/\* \[([a-z ]+)\] \*/\n", re.MULTILINE)


class _Source:
    def __init__(self, name: str) -> None:
        _, *pieces = _PART.split(files(__package__).joinpath("model.c.in").read_text("ascii"))
        self.templates = dict(zip(pieces[::2], map(Template, pieces[1::2]), strict=True))
        self.name, self.parts = name, list[str]()

    def filled(self, part: str, **fields: object) -> str:
        """Tensors become initializers."""
        texts = {key: _initializer(v) if isinstance(v, Tensor) else v for key, v in fields.items()}
        return self.templates[part].substitute(texts, name=self.name)

    def add(self, part: str, **fields: object) -> None:
        self.parts.append(self.filled(part, **fields))


def c_source(module: ScaledNetwork, name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier, such as 'drag_model', got {name!r}.")
    assert module.gap_shifts is not None
    inputs, outputs, shape = module.inputs, module.outputs, module.network.architecture
    source, (activation, slope) = _Source(name), ACTIVATIONS[shape.activation]
    sizes = {"n_columns": len(module.gap_shifts), "n_outputs": shape.n_outputs}
    source.add(
        "head", n_params=shape.n_params, activation=activation, activation_slope=slope, **sizes
    )
    _add_member(source, module.network, _add_stages(source, module.network))
    columns = torch.arange(sizes["n_columns"]) if module.columns is None else module.columns
    nothing = torch.zeros(shape.n_outputs)
    source.add(
        "model",
        input_scaling=_scaling(inputs),
        output_scaling=_scaling(outputs),
        columns=torch.cat([columns, columns[inputs.flagged]]),
        fill=inputs.fill,
        gap_shifts=module.gap_shifts,
        ranks=torch.tensor(outputs.ranks or range(shape.n_outputs)),
        is_sorted=int(bool(outputs.ranks)),
        link_arrays="".join(
            source.filled("link array", label=label, values=values)
            for label, values in outputs.link.named_buffers()
        ),
        inverse_link=LINKS[type(outputs.link)][0],
        link_slope=LINKS[type(outputs.link)][1],
        n_steps=0 if outputs.steps is None else outputs.steps.shape[1],
        steps=nothing if outputs.steps is None else outputs.steps.permute(2, 1, 0),
        is_limited=int(outputs.limits is not None),
        limits=nothing.repeat(2) if outputs.limits is None else outputs.limits.T,
        n_scaled=len(columns),
        n_inputs=shape.n_inputs,
        n_members=shape.n_members,
        **sizes,
    )
    return "\n".join(source.parts)


def _add_stages(source: _Source, network: Network) -> dict[str, int]:
    """Add a function for each stage before the output layer. Return their names and widths."""
    shape, stages = network.architecture, {}
    if network.warp is not None:
        source.add("warp", n_inputs=shape.n_inputs, bends=network.warp.bends.value)
        stages["warp"] = shape.n_inputs
    if network.embedding is not None:
        frequencies, phases, scales = network.embedding.parameters()
        sizes = {"n_inputs": shape.n_inputs, "n_periodic": max(shape.n_periodic, 1)}
        waves = torch.stack([frequencies, phases], -1)
        source.add("embedding", n_waves=phases.shape[2], waves=waves, scales=scales, **sizes)
        stages["embedding"] = scales.shape[2]
    for index, layer in enumerate(network.layers, start=1):
        label = "branches" if isinstance(layer, Branches) else f"layer{index}"
        if isinstance(layer, Branches):
            weights, offsets = layer.parameters()
            sizes = {"n_inputs": weights.shape[2], "width": layer.width}
            source.add("branches", weights=weights, offsets=offsets, **sizes)
        else:
            _add_layer(source, label, layer)
        stages[label] = layer.width
    return stages


def _add_layer(source: _Source, label: str, layer: GeneralLayer) -> None:
    neuron, optional = layer.neuron, {"form": "", "form_back": "", "scalars": ""}
    (value, slopes), arrays = neuron_equations(neuron), dict(layer.maps.named_parameters())
    if layer.form is not None:
        first, second = ("p / N", "p % N") if neuron.form == "full" else ("p", "p")
        arrays["form"], n_products = layer.form.weight, layer.form.weight.shape[1]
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


def _add_member(source: _Source, network: Network, stages: dict[str, int]) -> None:
    """Stage i goes from the values h<i> to the next."""
    shape, output = network.architecture, network.output
    widths = [shape.n_inputs, *stages.values()]
    calls = [f"    {source.name}_{stage}(m, h{i}, h{i + 1}" for i, stage in enumerate(stages)]
    nothing = torch.zeros(shape.n_members, shape.n_inputs, shape.n_outputs)
    source.add(
        "member",
        weight=output.weight,
        bias=nothing[:, 0] if output.bias is None else output.bias,
        skip=nothing if network.skip is None else network.skip.weight,
        n_inputs=shape.n_inputs,
        n_outputs=shape.n_outputs,
        width=widths[-1],
        last=len(stages),
        values=", ".join(f"h{i}[{width}]" for i, width in enumerate(widths) if i),
        derivatives=", ".join(f"dh{i}[{width}]" for i, width in enumerate(widths)),
        forward="".join(f"{call}, 0, 0);\n" for call in calls),
        backward="".join([f"{call}, dh{i + 1}, dh{i});\n" for i, call in enumerate(calls)][::-1]),
    )


def _scaling(scaler: Scaler) -> Tensor:
    return torch.stack([scaler.center, scaler.scale, scaler.low, scaler.high, scaler.reach], 1)


def _initializer(values: Tensor) -> str:
    """Flat, row by row. C has no empty arrays."""
    numbers = ", ".join(map(repr, values.flatten().tolist())) or "0"
    lines = textwrap.wrap(numbers, 96, break_on_hyphens=False)
    return "{\n" + "".join(f"    {line}\n" for line in lines) + "}"
