"""Built-in neurons as plain values."""

from typing import Any

from sklearn_gtnn.nn.neurons import NEURONS

_NAMES = {kind: name for name, kind in NEURONS.items()}


def pack_neurons(value: Any) -> Any:
    """Replace built-in neurons, within dicts and tuples too, with their names and arguments."""
    if isinstance(value, dict):
        return {key: pack_neurons(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(pack_neurons, value))
    if type(value) in _NAMES:
        return {"built_in_neuron": _NAMES[type(value)], "arguments": value.get_params()}
    return value


def unpack_neurons(value: Any) -> Any:
    if isinstance(value, dict) and "built_in_neuron" in value:
        return NEURONS[value["built_in_neuron"]](**value["arguments"])
    if isinstance(value, dict):
        return {key: unpack_neurons(item) for key, item in value.items()}
    return tuple(map(unpack_neurons, value)) if isinstance(value, tuple) else value
