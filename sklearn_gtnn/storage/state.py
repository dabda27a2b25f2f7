"""A fitted model as plain values and arrays, for pickles and model files.

Every key is spelled out here, and no class of this package appears in a state, so the code can be
renamed freely. A change to the layout raises `FORMAT_VERSION`, and adds a step to `migration.py`.
"""

from typing import Any

import numpy as np
import torch

from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.local_noise import Profile
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.model.unknowns import Unknowns
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.links import LINKS
from sklearn_gtnn.nn.scaling import InputScaler, OutputScaler, Scaler
from sklearn_gtnn.preprocessing.effects import Effect
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import SeenRows
from sklearn_gtnn.preprocessing.schema import Schema
from sklearn_gtnn.storage.packing import pack_neurons, unpack_neurons
from sklearn_gtnn.storage.reader_state import reader_from_state, reader_state

State = dict[str, Any]


def to_state(model: Model) -> State:
    preprocessor, uncertainty = model.preprocessor, model.uncertainty
    encoder, inputs, outputs = preprocessor.encoder, preprocessor.inputs, preprocessor.outputs
    return {
        "columns": list(map(reader_state, encoder.schema.readers)),
        "labels": encoder.schema.labels,
        "spans": list(encoder.spans.items()),
        "cycles": encoder.cycles,
        "effects": [(e.column, e.part, e.first, e.table) for e in encoder.effects],
        "ignored": encoder.ignored,
        "has_relative_effects": encoder.has_relative_effects,
        "tailed": encoder.tailed,
        "indicators": list(encoder.indicators.items()),
        "gapped": encoder.gapped,
        "inputs": _scaler_state(inputs)
        | {"fill": inputs.fill.numpy(), "flagged": inputs.flagged.numpy()},
        "outputs": _scaler_state(outputs)
        | {"link": outputs.link.name, "ranks": outputs.ranks}
        | {"link_arrays": {name: b.numpy() for name, b in outputs.link.named_buffers()}}
        | {name: _array(getattr(outputs, name)) for name in ("limits", "steps")},
        "trend_range": _array(preprocessor.trend_range),
        **_network_state(model.network),
        "uncertainty": {
            "noise": uncertainty.noise,
            "factor": uncertainty.factor,
            "optimism": uncertainty.optimism,
            "posterior": uncertainty.posterior and _posterior_state(uncertainty.posterior),
            "profiles": [
                (p.output, p.feature, p.knots, p.logarithms) for p in uncertainty.profiles
            ],
        },
        "unknowns": {
            "shifts": model.unknowns.shifts,
            "deviations": model.unknowns.deviations,
            "importances": model.unknowns.importances,
        },
        "flat": model.flat,
        "record": _record_state(model.record),
    }


def from_state(state: State) -> Model:
    """The network is on the CPU."""
    inputs, uncertainty, unknowns = state["inputs"], state["uncertainty"], state["unknowns"]
    encoder = Encoder(
        schema=Schema(list(map(reader_from_state, state["columns"])), state["labels"]),
        spans=dict(state["spans"]),
        cycles=state["cycles"],
        effects=[
            Effect(column=column, part=part, first=first, table=table)
            for column, part, first, table in state["effects"]
        ],
        ignored=state["ignored"],
        has_relative_effects=state["has_relative_effects"],
        tailed=state["tailed"],
        indicators=dict(state["indicators"]),
        gapped=state["gapped"],
    )
    gaps = {"fill": torch.tensor(inputs["fill"]), "flagged": torch.tensor(inputs["flagged"])}
    arrays = {name: torch.tensor(v) for name, v in state["outputs"]["link_arrays"].items()}
    form = {"link": LINKS[state["outputs"]["link"]](**arrays), "ranks": state["outputs"]["ranks"]}
    form |= {name: _tensor(state["outputs"][name]) for name in ("limits", "steps")}
    return Model(
        Preprocessor(
            encoder,
            InputScaler(**_scaling(inputs), **gaps),
            OutputScaler(**_scaling(state["outputs"]), **form),
            _tensor(state["trend_range"]),
        ),
        _network(state),
        Uncertainty(
            uncertainty["noise"],
            uncertainty["factor"],
            uncertainty["optimism"],
            uncertainty["posterior"] and _posterior(uncertainty["posterior"]),
            tuple(Profile(*profile) for profile in uncertainty["profiles"]),
        ),
        Unknowns(unknowns["shifts"], unknowns["deviations"], unknowns["importances"]),
        state["flat"],
        _record(state["record"]),
    )


def _array(values: torch.Tensor | None) -> np.ndarray | None:
    return None if values is None else values.numpy()


def _tensor(values: np.ndarray | None) -> torch.Tensor | None:
    return None if values is None else torch.tensor(values)


def _scaler_state(scaler: Scaler) -> State:
    return {
        "center": scaler.center.numpy(),
        "scale": scaler.scale.numpy(),
        "low": scaler.low.numpy(),
        "high": scaler.high.numpy(),
        "reach": scaler.reach.numpy(),
    }


def _scaling(state: State) -> State:
    return {name: torch.tensor(state[name]) for name in ("center", "scale", "low", "high", "reach")}


def _network_state(network: Network) -> State:
    """The weights go by their names in `nn.Network`, which are public."""
    shape = network.architecture
    return {
        "architecture": {
            "n_inputs": shape.n_inputs,
            "neurons": pack_neurons(shape.neurons),
            "widths": shape.widths,
            "n_outputs": shape.n_outputs,
            "activation": shape.activation,
            "branched": shape.branched,
            "n_members": shape.n_members,
            "embedded": shape.embedded,
            "n_periodic": shape.n_periodic,
            "n_waves": shape.n_waves,
            "warped": shape.warped,
        },
        "weights": {name: p.detach().cpu().numpy() for name, p in network.named_parameters()},
    }


def _network(state: State) -> Network:
    shape, weights = Architecture(**unpack_neurons(state["architecture"])), state["weights"]
    # On the meta device, a declared size costs nothing until real weights bear it out.
    network = Network(shape, start="zero", device="meta")
    expected = {name: tuple(weight.shape) for name, weight in network.named_parameters()}
    if expected != {name: np.shape(weight) for name, weight in weights.items()}:
        raise ValueError(f"The weights don't have the declared size, width={shape.widths}.")
    network.load_state_dict({name: torch.tensor(w) for name, w in weights.items()}, assign=True)
    return network


def _posterior_state(posterior: Posterior) -> State:
    return _network_state(posterior.layer) | {
        "anchors": posterior.anchors.numpy(),
        "noise": posterior.noise.numpy(),
        "amplitudes": posterior.amplitudes.numpy(),
        "power": posterior.power,
        "slopes_at": posterior.slopes_at.numpy(),
    }


def _posterior(state: State) -> Posterior:
    anchors, noise, amplitudes = (
        torch.tensor(state[k]) for k in ("anchors", "noise", "amplitudes")
    )
    return Posterior(
        _network(state),
        anchors,
        noise,
        amplitudes,
        state["power"],
        torch.tensor(state["slopes_at"]),
    )


def _record_state(record: Record) -> State:
    return {
        "seed": record.seed,
        "asked": pack_neurons(record.asked),
        "resolved": pack_neurons(record.resolved),
        "loss_curve": record.loss_curve,
        "validation_loss_curve": record.validation_loss_curve,
        "stop_reason": record.stop_reason,
        "n_fitted": record.n_fitted,
        "n_streamed": record.n_streamed,
        "n_seen": record.seen.n_rows,
        "seen": (record.seen.keys, record.seen.positions),
        "training_state": record.training_state,
    }


def _record(state: State) -> Record:
    return Record(
        seed=state["seed"],
        asked=unpack_neurons(state["asked"]),
        resolved=unpack_neurons(state["resolved"]),
        loss_curve=state["loss_curve"],
        validation_loss_curve=state["validation_loss_curve"],
        stop_reason=state["stop_reason"],
        n_fitted=state["n_fitted"],
        n_streamed=state["n_streamed"],
        seen=SeenRows(state["n_seen"], *state["seen"]),
        training_state=state["training_state"],
    )
