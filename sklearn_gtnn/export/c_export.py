"""A network as C source. Only numbers and a checked name go into it, never a user's text."""

import re
import textwrap
from importlib.resources import files
from itertools import accumulate
from string import Template

import torch
from torch import Tensor

from sklearn_gtnn.export.c_equations import ACTIVATIONS, LINKS, neuron_equations
from sklearn_gtnn.export.c_precision import (
    LARGEST_EXPONENTS,
    check_float32,
    float32_numbers,
    in_float32,
)
from sklearn_gtnn.export.torch_export import numeric_module
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.layers import Branches, GeneralLayer
from sklearn_gtnn.nn.scaling import ScaledNetwork, Scaler

# The template's parts begin at lines such as "/* [form] */".
_PART = re.compile(r"^/\* \[([a-z ]+)\] \*/\n", re.MULTILINE)
# For scalars, saved registers and padding, in calls that nest five deep. On x86-64, gcc takes
# about 300 bytes at -Os, 600 at -O0, and 1,100 at -O3 with AVX2.
_FRAME_BYTES = 1536


class _Source:
    """Parts are written for doubles, and come out in the `dtype`."""

    def __init__(self, name: str, dtype: str) -> None:
        _, *pieces = _PART.split(files(__package__).joinpath("model.c.in").read_text("ascii"))
        self.templates = dict(zip(pieces[::2], map(Template, pieces[1::2]), strict=True))
        self.name, self.dtype, self.parts = name, getattr(torch, dtype), list[str]()
        #: The numbers in the parts' local arrays. All are summed, as a compiler may merge frames.
        #: A function that has such arrays is marked OWN_FRAME, so that none counts twice.
        self.n_locals = 0
        #: The room that a member's backward pass needs, past the `dx` that it is given.
        self.n_derivatives = 0
        self.constant_bytes = 0

    def filled(self, part: str, **fields: object) -> str:
        """Tensors become initializers."""
        texts = {k: self._initializer(v) if isinstance(v, Tensor) else v for k, v in fields.items()}
        return self.templates[part].substitute(texts, name=self.name)

    def add(self, part: str, n_locals: int = 0, **fields: object) -> None:
        self.parts.append(self.filled(part, **fields))
        self.n_locals += n_locals

    def stack_bytes(self, n_more: int = 0) -> int:
        return _FRAME_BYTES + (self.n_locals + n_more) * self.dtype.itemsize

    def text(self, **head: object) -> str:
        code = "\n".join([self.filled("head", **head), *self.parts])
        return in_float32(code) if self.dtype == torch.float32 else code

    def _initializer(self, values: Tensor) -> str:
        """Flat, row by row. C has no empty arrays."""
        is_real = values.is_floating_point()
        self.constant_bytes += max(values.numel(), 1) * (self.dtype.itemsize if is_real else 4)
        if is_real and self.dtype == torch.float32:
            numbers, width = float32_numbers(values), 88  # each has yet to get its suffix
        else:
            numbers, width = list(map(repr, values.flatten().tolist())), 96
        lines = textwrap.wrap(", ".join(numbers) or "0", width, break_on_hyphens=False)
        return "{\n" + "".join(f"    {line}\n" for line in lines) + "}"


def c_source(model: Model, name: str, dtype: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier, such as 'drag_model', got {name!r}.")
    if not isinstance(dtype, str) or dtype not in LARGEST_EXPONENTS:
        raise ValueError(f"dtype must be 'float64' or 'float32', got {dtype!r}.")
    module, source = numeric_module(model), _Source(name, dtype)
    assert module.gap_shifts is not None
    shape = module.network.architecture
    sizes = {"n_columns": len(module.gap_shifts), "n_outputs": shape.n_outputs}
    _add_member(source, module.network, _add_stages(source, module.network))
    _add_model(source, module, LARGEST_EXPONENTS[dtype], sizes)
    if dtype == "float32":
        check_float32(module, model.uncertainty.noise)
    activation, slope = ACTIVATIONS[shape.activation]
    return source.text(
        n_params=shape.n_params,
        activation=activation,
        activation_slope=slope,
        predict_stack=source.stack_bytes(),
        gradient_stack=source.stack_bytes(shape.n_inputs + source.n_derivatives),
        constant_bytes=source.constant_bytes,
        **sizes,
    )


def _add_model(source: _Source, module: ScaledNetwork, cap: int, sizes: dict[str, int]) -> None:
    """The scaling around the members, and the two public functions."""
    inputs, outputs, shape = module.inputs, module.outputs, module.network.architecture
    inverse_link, link_slope = LINKS[type(outputs.link)]
    largest = torch.finfo(source.dtype).max  # a limit beyond it limits nothing
    limits = None if outputs.limits is None else outputs.limits.T.clamp(-largest, largest)
    columns = torch.arange(sizes["n_columns"]) if module.columns is None else module.columns
    nothing = torch.zeros(shape.n_outputs)
    source.add(
        "model",
        n_locals=shape.n_inputs + len(columns) + shape.n_outputs,
        n_derivatives=shape.n_inputs + source.n_derivatives,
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
        inverse_link=inverse_link.replace("CAP", str(cap)),
        link_slope=link_slope,
        n_steps=0 if outputs.steps is None else outputs.steps.shape[1],
        steps=nothing if outputs.steps is None else outputs.steps.permute(2, 1, 0),
        is_limited=int(outputs.limits is not None),
        limits=nothing.repeat(2) if limits is None else limits,
        n_scaled=len(columns),
        n_inputs=shape.n_inputs,
        n_members=shape.n_members,
        **sizes,
    )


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
        sizes |= {"n_waves": phases.shape[2]}
        source.add("embedding", n_locals=shape.n_inputs, waves=waves, scales=scales, **sizes)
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


def _add_layer(source: _Source, label: str, layer: GeneralLayer) -> None:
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


def _add_member(source: _Source, network: Network, stages: dict[str, int]) -> None:
    """Stage i goes from the values h<i> to the next."""
    shape, output = network.architecture, network.output
    widths = [shape.n_inputs, *stages.values()]
    calls = [f"    {source.name}_{stage}(m, h{i}, h{i + 1}" for i, stage in enumerate(stages)]
    nothing = torch.zeros(shape.n_members, shape.n_inputs, shape.n_outputs)
    *starts, end = accumulate(widths, initial=shape.n_inputs)
    source.n_derivatives = end - shape.n_inputs
    source.add(
        "member",
        n_locals=sum(stages.values()),
        weight=output.weight,
        bias=nothing[:, 0] if output.bias is None else output.bias,
        skip=nothing if network.skip is None else network.skip.weight,
        n_inputs=shape.n_inputs,
        n_outputs=shape.n_outputs,
        width=widths[-1],
        last=len(stages),
        values=", ".join(f"h{i}[{width}]" for i, width in enumerate(widths) if i),
        derivatives=", ".join(f"*dh{i} = dx + {start}" for i, start in enumerate(starts)),
        forward="".join(f"{call}, 0, 0);\n" for call in calls),
        backward="".join([f"{call}, dh{i + 1}, dh{i});\n" for i, call in enumerate(calls)][::-1]),
    )


def _scaling(scaler: Scaler) -> Tensor:
    return torch.stack([scaler.center, scaler.scale, scaler.low, scaler.high, scaler.reach], 1)
