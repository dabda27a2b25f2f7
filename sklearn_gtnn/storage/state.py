"""A fitted model as plain values and arrays, for pickles and model files.

No class of this package appears in a state, so classes can be renamed and moved freely. The keys
are the parts' field names. Adding or renaming a field changes the format: see `migration.py`.
"""

from dataclasses import astuple, fields
from typing import Any, TypeVar

import numpy as np
import torch

from sklearn_gtnn.methods.random_features.layer import drawn_layer
from sklearn_gtnn.methods.random_features.scales import Hyperprior
from sklearn_gtnn.model.background import MOST_HELD, Background
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.local_noise import Profile
from sklearn_gtnn.model.posterior import Draw, Posterior, from_grid, to_grid
from sklearn_gtnn.model.record import OutOfBag, Record
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.model.unknowns import Unknowns
from sklearn_gtnn.nn import Architecture, Neighbors, Network, SparseArchitecture, SparseNetwork
from sklearn_gtnn.nn.links import LINKS
from sklearn_gtnn.nn.scaling import InputScaler, OutputScaler
from sklearn_gtnn.preprocessing.effects import Effect
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.readers import Dates, Levels, Numbers, Reader
from sklearn_gtnn.preprocessing.samples import SeenRows
from sklearn_gtnn.preprocessing.schema import Schema
from sklearn_gtnn.preprocessing.zones import Zone
from sklearn_gtnn.storage.format_1 import Format1Reader
from sklearn_gtnn.storage.format_2 import Format2Dates
from sklearn_gtnn.storage.format_2_uncertainty import Format2Uncertainty
from sklearn_gtnn.storage.packing import pack_neurons, unpack_neurons

State = dict[str, Any]
Part = TypeVar("Part")

_READERS: dict[str, type[Reader]] = {
    "empty": Reader,
    "numbers": Numbers,
    "dates": Dates,
    "levels": Levels,
    "format 1": Format1Reader,
    "format 2 dates": Format2Dates,
}
_READER_NAMES = {kind: name for name, kind in _READERS.items()}
# A draw is the network's own layer, or else a wider one that it imitates or that measures distance.
# No fit's exceeds the network by more parameters than these: in all, per input and per member.
_SPARE_DRAWN, _SPARE_PER_INPUT, _SPARE_PER_MEMBER = 2 * 10**6, 200, 200_000


def to_state(model: Model) -> State:
    encoder, outputs = model.preprocessor.encoder, model.preprocessor.outputs
    record = model.record
    return {
        "columns": list(map(reader_state, encoder.schema.readers)),
        "labels": encoder.schema.labels,
        **_fields(encoder, "schema"),
        "effects": list(map(astuple, encoder.effects)),
        # As pairs, because JSON's keys can only be text.
        "spans": list(encoder.spans.items()),
        "indicators": list(encoder.indicators.items()),
        "inputs": _buffers(model.preprocessor.inputs),
        "outputs": _buffers(outputs),
        "link": {"name": outputs.link.name, "buffers": _buffers(outputs.link)},
        "ranks": outputs.ranks,
        "trend_range": _array(model.preprocessor.trend_range),
        **_network_state(model.network),
        "neighbors": _neighbors_state(model.network.neighbors),
        "uncertainty": _uncertainty_state(model.uncertainty),
        "unknowns": _fields(model.unknowns),
        "flat": model.flat,
        "record": _fields(record)
        | {
            "asked": pack_neurons(record.asked),
            "resolved": pack_neurons(record.resolved),
            "seen": astuple(record.seen),
            "out_of_bag": record.out_of_bag and astuple(record.out_of_bag),
            "background": _background_state(record.background, encoder),
            "waiting": _background_state(record.waiting, encoder),
        },
    }


def from_state(state: State) -> Model:
    """The network is on the CPU."""
    record, preprocessor, network = state["record"], _preprocessor(state), _network(state)
    if neighbors := state["neighbors"]:
        network.neighbors = Neighbors(**_tensors(neighbors))
    return Model(
        preprocessor,
        network,
        _uncertainty(state["uncertainty"], network),
        _built(Unknowns, state["unknowns"]),
        state["flat"],
        _built(
            Record,
            record,
            asked=unpack_neurons(record["asked"]),
            resolved=unpack_neurons(record["resolved"]),
            seen=SeenRows(*record["seen"]),
            out_of_bag=record["out_of_bag"] and OutOfBag(*record["out_of_bag"]),
            background=_background(record["background"], preprocessor.encoder),
            waiting=_background(record["waiting"], preprocessor.encoder),
        ),
    )


def reader_state(reader: Reader) -> State:
    state = {"reader": _READER_NAMES[type(reader)], **_fields(reader)}
    return state | {"zone": _fields(reader.zone)} if isinstance(reader, Dates) else state


def reader_from_state(state: State) -> Reader:
    if (kind := _READERS.get(state["reader"])) is None:
        raise ValueError(f"A column's reader is unknown: {state!r}.")
    zone = {"zone": _built(Zone, state["zone"])} if kind is Dates else {}
    return _built(kind, state, **zone)


def _preprocessor(state: State) -> Preprocessor:
    encoder = _built(
        Encoder,
        state,
        schema=Schema(list(map(reader_from_state, state["columns"])), state["labels"]),
        effects=[Effect(*effect) for effect in state["effects"]],
        spans=dict(state["spans"]),
        indicators=dict(state["indicators"]),
    )
    link = LINKS[state["link"]["name"]](**_tensors(state["link"]["buffers"]))
    return Preprocessor(
        encoder,
        InputScaler(**_tensors(state["inputs"])),
        OutputScaler(**_tensors(state["outputs"]), link=link, ranks=state["ranks"]),
        _tensors(state)["trend_range"],
    )


def _background_state(rows: Background | None, encoder: Encoder) -> State | None:
    """By byte, column and row, so that the zeros at the end of rounded numbers form long runs."""
    if rows is None:
        return None
    numbers = np.c_[np.delete(rows.cells, encoder.ignored, axis=1), rows.shares]
    by_byte = np.ascontiguousarray(numbers, "<f8")[..., None].view(np.uint8).T
    return {"bytes": np.ascontiguousarray(by_byte), "log_weight": rows.log_weight}


def _background(state: State | None, encoder: Encoder) -> Background | None:
    if state is None:
        return None
    by_byte, is_kept = state["bytes"], ~np.isin(range(len(encoder.schema.readers)), encoder.ignored)
    if by_byte.dtype != np.uint8 or by_byte.shape[:-1] != (8, is_kept.sum() + 1):
        raise ValueError(f"The background can't have the shape {by_byte.shape}.")
    if not 0 < by_byte.shape[-1] <= MOST_HELD:
        raise ValueError(f"The background can't have {by_byte.shape[-1]} rows.")
    numbers = np.ascontiguousarray(by_byte.T).view("<f8")[..., 0]
    cells = np.zeros((len(numbers), len(is_kept)))
    cells[:, is_kept] = numbers[:, :-1]
    return Background(cells, numbers[:, -1].astype(float), state["log_weight"])


def _uncertainty_state(uncertainty: Uncertainty) -> State:
    state = _fields(uncertainty) | {"profiles": list(map(astuple, uncertainty.profiles))}
    if posterior := uncertainty.posterior:
        state["posterior"] = _posterior_state(posterior)
    return state


def _uncertainty(state: State, network: Network) -> Uncertainty:
    posterior = state["posterior"] and _posterior(state["posterior"], network)
    profiles = tuple(Profile(*profile) for profile in state["profiles"])
    kind = Format2Uncertainty if "factor" in state else Uncertainty
    return _built(kind, state, posterior=posterior, profiles=profiles)


def _posterior_state(posterior: Posterior) -> State:
    state = _fields(posterior, "layer")
    if (draw := posterior.draw) is None:
        return state | _network_state(posterior.layer)
    state["draw"] = _fields(draw) | {"shape": pack_neurons(_fields(draw.shape))}
    steps, ends = to_grid(posterior.anchors)
    if not torch.equal(from_grid(steps, ends), posterior.anchors):
        return state
    return state | {"anchors": _array(steps).astype(np.uint16), "anchor_range": _array(ends)}


def _posterior(state: State, network: Network) -> Posterior:
    if state["draw"] is None:
        return _built(Posterior, _tensors(state), layer=_network(state))
    shape = Architecture(**unpack_neurons(state["draw"]["shape"]))
    draw, n_inputs = _built(Draw, state["draw"], shape=shape), shape.n_inputs
    sizes = [draw.steepest.shape, draw.scales.shape, state["anchors"].shape[1:]]
    is_large = len(draw.scales) * shape.n_params > _most_drawn(network, n_inputs)
    if is_large or sizes != [
        (n_inputs,),
        (len(state["shares"]), len(Hyperprior(n_inputs))),
        (n_inputs,),
    ]:
        raise ValueError(f"The posterior can't have the declared size, width={shape.widths}.")
    anchors = torch.tensor(state["anchors"].astype(float))
    if "anchor_range" in state:
        anchors = from_grid(anchors, torch.tensor(state["anchor_range"]).view(2, n_inputs))
    tensors = _tensors(state | {"anchors": anchors})
    return _built(Posterior, tensors, layer=drawn_layer(draw), draw=draw)


def _most_drawn(network: Network, n_inputs: int) -> int:
    """A file holds no weights of a draw, so those of its network bound the size it may declare."""
    shape = network.architecture
    spare = _SPARE_DRAWN + _SPARE_PER_INPUT * n_inputs + _SPARE_PER_MEMBER * shape.n_members
    return shape.n_params + spare


def _network_state(network: Network) -> State:
    """The weights go by their names in `nn.Network`, which are public."""
    positions = {name: _array(each).astype(np.int32) for name, each in network.named_buffers()}
    return positions | {
        "architecture": pack_neurons(_fields(network.architecture)),
        "weights": {name: _array(weight) for name, weight in network.member_parameters().items()},
    }


def _neighbors_state(neighbors: Neighbors | None) -> State | None:
    if neighbors is None:
        return None
    arrays = {name: _array(values) for name, values in neighbors.named_parameters()}
    return arrays | {"n_neighbors": neighbors.n_neighbors}


def _sparse_network(state: State) -> SparseNetwork:
    shape = SparseArchitecture(**unpack_neurons(state["architecture"]))
    weights = torch.tensor(state["weights"]["weights"])
    positions, pairs = (torch.tensor(state[name]).long() for name in ("positions", "pairs"))
    sizes = [weights.shape, positions.shape, pairs.shape]
    # Each cosine and each neuron has an outgoing weight, or is in a product that has one.
    if (
        sizes != [(shape.n_weights,), (2, shape.n_weights), (2, sum(shape.n_products))]
        or shape.n_waves + sum(shape.widths + shape.n_products) > 3 * shape.n_weights
        or shape.n_outputs != len(state["outputs"]["center"])
    ):
        raise ValueError(f"The weights don't have the declared size, width={shape.widths}.")
    return SparseNetwork(shape, weights, positions, pairs)


def _network(state: State) -> Network:
    if "positions" in state:
        return _sparse_network(state)
    shape, weights = Architecture(**unpack_neurons(state["architecture"])), state["weights"]
    # On the meta device, a declared size costs no memory until the weights confirm it.
    network = Network(shape, start="zero", device="meta")
    expected = {name: tuple(weight.shape) for name, weight in network.named_parameters()}
    if expected != {name: np.shape(weight) for name, weight in weights.items()}:
        raise ValueError(f"The weights don't have the declared size, width={shape.widths}.")
    network.load_state_dict(_tensors(weights), assign=True)
    return network


def _fields(part: Any, *omitted: str) -> State:
    return {f.name: _array(getattr(part, f.name)) for f in fields(part) if f.name not in omitted}


def _built(kind: type[Part], state: State, **given: Any) -> Part:
    """The inverse of `_fields`. No field falls back on its default, which may have changed."""
    names = (field.name for field in fields(kind))  # type: ignore[arg-type]
    return kind(**{name: state[name] for name in names if name not in given}, **given)


def _buffers(module: torch.nn.Module) -> State:
    return {name: _array(values) for name, values in module.named_buffers(recurse=False)}


def _array(value: Any) -> Any:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value


def _tensors(state: State) -> State:
    return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in state.items()}
