"""A fitted model as plain values and arrays, for pickles and model files.

No class of this package appears in a state, so its code can change freely. A change to the
state's layout raises `FORMAT_VERSION`, and `from_state` must then convert the older layouts.
"""

from dataclasses import fields
from typing import Any

import numpy as np
import torch

from sklearn_gtnn.model.fitted import Model, Record
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.neurons import NEURONS
from sklearn_gtnn.nn.scaling import InputScaler, OutputScaler
from sklearn_gtnn.preprocessing.columns import Schema
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor

FORMAT_VERSION = 1


def check_version(version: Any) -> None:
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"The model has format version {version!r}, and this sklearn_gtnn reads up to "
            f"{FORMAT_VERSION}. Upgrade sklearn_gtnn to open a newer model."
        )


def to_state(model: Model) -> dict[str, Any]:
    encoder, record = model.preprocessor.encoder, model.record
    return {
        "kinds": encoder.schema.kinds,
        "levels": list(encoder.schema.levels.items()),
        "spans": list(encoder.spans.items()),
        "cycles": encoder.cycles,
        "means": list(encoder.means.items()),
        "indicators": list(encoder.indicators.items()),
        "inputs": _arrays(model.preprocessor.inputs),
        "architecture": pack_neurons(_fields(model.network.architecture)),
        "weights": _arrays(model.network),
        "outputs": _arrays(model.preprocessor.outputs),
        "uncertainty": _fields(model.uncertainty),
        "flat": model.flat,
        "record": pack_neurons(_fields(record)),
    }


def from_state(state: dict[str, Any]) -> Model:
    """The network is on the CPU."""
    shape = Architecture(**unpack_neurons(state["architecture"]))
    # On the meta device, a declared size costs nothing until real weights bear it out.
    network = Network(shape, start="zero", device="meta")
    expected = {name: tuple(weight.shape) for name, weight in network.state_dict().items()}
    if expected != {name: weight.shape for name, weight in state["weights"].items()}:
        raise ValueError(f"The weights don't have the declared size, width={shape.widths}.")
    network.load_state_dict(_tensors(state["weights"]), assign=True)
    schema = Schema(state["kinds"], dict(state["levels"]))
    tables = dict(state["means"]), dict(state["indicators"])
    encoder = Encoder(schema, dict(state["spans"]), state["cycles"], *tables)
    scalers = InputScaler(**_tensors(state["inputs"])), OutputScaler(**_tensors(state["outputs"]))
    uncertainty, record = (
        Uncertainty(**state["uncertainty"]),
        Record(**unpack_neurons(state["record"])),
    )
    return Model(Preprocessor(encoder, *scalers), network, uncertainty, state["flat"], record)


def pack_neurons(value: Any) -> Any:
    """Replace built-in neurons, within dicts and tuples too, with their names and arguments."""
    if isinstance(value, dict):
        return {key: pack_neurons(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(pack_neurons, value))
    if type(value) in NEURONS.values():
        return {"built_in_neuron": type(value).__name__.lower(), "arguments": value.get_params()}
    return value


def unpack_neurons(value: Any) -> Any:
    if isinstance(value, dict) and "built_in_neuron" in value:
        return NEURONS[value["built_in_neuron"]](**value["arguments"])
    if isinstance(value, dict):
        return {key: unpack_neurons(item) for key, item in value.items()}
    return tuple(map(unpack_neurons, value)) if isinstance(value, tuple) else value


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _arrays(module: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}
