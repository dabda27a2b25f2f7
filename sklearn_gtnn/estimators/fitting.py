"""A fit from end to end: read, resolve the settings, scale, build, train."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state

from sklearn_gtnn.estimators import scaling
from sklearn_gtnn.estimators.assembly import Job, assemble
from sklearn_gtnn.estimators.columns import infer_schema, read_table
from sklearn_gtnn.estimators.encoding import Encoder, fit_encoder
from sklearn_gtnn.estimators.model import Model, Record
from sklearn_gtnn.estimators.preset_choice import choose_preset
from sklearn_gtnn.estimators.samples import Samples, merge_rows
from sklearn_gtnn.estimators.settings import Settings, describe, resolve_settings
from sklearn_gtnn.estimators.sizing import Problem
from sklearn_gtnn.estimators.tensors import hold_out, to_rows
from sklearn_gtnn.estimators.training_run import run, warn_if_cut_short
from sklearn_gtnn.estimators.uncertainty import calibrate
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.scaling import InputScaler, OutputScaler
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.solvers import Growth
from sklearn_gtnn.training.threads import threads_for

_ARCHITECTURE = (
    *("neuron", "width", "depth", "max_params", "architecture", "preset"),
    *("activation", "n_estimators", "embedding", "standardize"),
)


@dataclass(frozen=True)
class Data:
    """A table with its checked targets and weights."""

    table: Any
    y: np.ndarray
    weight: np.ndarray

    def encoded(self, encoder: Encoder) -> Samples:
        samples = merge_rows(read_table(self.table, encoder.schema), self.y, self.weight)
        return replace(samples, x=encoder.transform(samples.x))


@dataclass(frozen=True)
class Start:
    """What a call has before it trains; `network` is None unless it goes on from a fit."""

    preset: str
    settings: Settings
    samples: Samples
    encoder: Encoder
    inputs: InputScaler
    outputs: OutputScaler
    network: Network | None
    flat: bool
    record: Record


def fit_model(
    asked: dict[str, Any],
    data: Data,
    validation: Data | None,
    earlier: tuple[Model, Record] | None,
    streaming: bool,
) -> tuple[Model, Record, GTNNNet]:
    """Train a new model, or a copy of an `earlier` one. `streaming` makes it one pass."""
    clock = Clock(asked["max_time"])
    if streaming:
        solver = "adam" if asked["solver"] == "auto" else asked["solver"]
        asked = asked | {"solver": solver, "max_iter": 1, "early_stopping": False}
    if earlier:
        start = _resume(asked, data, *earlier, streaming)
    else:
        start = _begin(asked, data, clock, streaming)
    with threads_for(len(start.samples), start.settings.shapes[0].n_params):
        return _train(start, asked, validation, clock, streaming)


def _train(
    start: Start, asked: dict[str, Any], validation: Data | None, clock: Clock, streaming: bool
) -> tuple[Model, Record, GTNNNet]:
    settings, record = start.settings, start.record
    job = _job(start, asked, validation, clock, streaming)
    network, solver = assemble(job, start.network)
    same_solver = record.resolved.get("solver") == settings.solver
    state = record.solver_state if same_solver else {}
    net, reason = run(job, network, solver, start.outputs.scale.tolist(), state)

    losses = [epoch["train_loss"] for epoch in net.history if "train_loss" in epoch]
    valid_losses = [epoch["valid_loss"] for epoch in net.history if "valid_loss" in epoch]
    if reason == "max_iter" and asked["max_iter"] != "auto" and not streaming:
        warn_if_cut_short(valid_losses or losses, settings)
    reclaimed = solver.held_out_losses if isinstance(solver, Growth) and job.all_rows else None
    model = Model(
        encoder=start.encoder,
        inputs=start.inputs,
        network=network,
        outputs=start.outputs,
        uncertainty=calibrate(network, job.train, job.validation, reclaimed),
        flat=start.flat,
    )
    record = replace(
        record,
        resolved=describe(asked, start.preset, settings, network.architecture),
        loss_curve=record.loss_curve + losses,
        validation_loss_curve=record.validation_loss_curve + valid_losses,
        stop_reason=reason,
        solver_state=solver.get_state(),
    )
    return model, record, net


def _begin(asked: dict[str, Any], data: Data, clock: Clock, streaming: bool) -> Start:
    seed = _seed(asked["random_state"])
    schema = infer_schema(data.table)
    samples = merge_rows(read_table(data.table, schema), data.y, data.weight)
    encoder, samples = fit_encoder(schema, samples, np.random.default_rng([seed, 0]))
    problem = _problem(samples, encoder, len(scaling.flagged_columns(samples.x)), streaming)
    preset = asked["preset"]
    if preset == "auto":
        _refuse_early(asked, problem)
        preset = "table" if streaming else choose_preset(samples, clock.part(0.25))
    settings = resolve_settings(asked, preset, problem)
    inputs = scaling.fit_input_scaler(samples, settings.scaling, settings.input_limit)
    outputs = scaling.fit_output_scaler(samples, settings.scaling)
    record = Record(
        asked=copy.deepcopy({name: asked[name] for name in _ARCHITECTURE}),
        resolved={},
        loss_curve=[],
        validation_loss_curve=[],
        stop_reason="",
        seed=seed,
        solver_state={},
    )
    return Start(
        preset, settings, samples, encoder, inputs, outputs, None, data.y.ndim == 1, record
    )


def _resume(
    asked: dict[str, Any], data: Data, model: Model, record: Record, streaming: bool
) -> Start:
    for name in _ARCHITECTURE:
        if asked[name] not in (record.asked[name], record.resolved[name]):
            raise ValueError(
                f"Training can't go on after a change of architecture: {name} was "
                f"{record.asked[name]!r} and is {asked[name]!r}. Call fit with warm_start=False."
            )
    samples, shape = data.encoded(model.encoder), model.network.architecture
    if samples.y.shape[1] != shape.n_outputs:
        raise ValueError(
            f"y has {samples.y.shape[1]} outputs, but the model has {shape.n_outputs}."
        )
    preset = record.resolved["preset"]
    problem = _problem(samples, model.encoder, len(model.inputs.flagged), streaming)
    settings = resolve_settings(asked, preset, problem, shape)
    inputs, outputs, network = copy.deepcopy((model.inputs, model.outputs, model.network))
    scaling.widen_inputs(inputs, samples.x, settings.input_limit)
    scaling.widen_outputs(outputs, samples.y)
    network.to(settings.device, getattr(torch, settings.dtype))
    if settings.recipe.grows and asked["learning_rate_init"] == "auto":
        # A least-squares output layer can hold large weights that cancel, and magnify each step.
        gain = float(network.output.weight.detach().abs().sum(1).max())
        settings = replace(settings, learning_rate_init=settings.learning_rate_init / max(gain, 1))
    return Start(
        preset, settings, samples, model.encoder, inputs, outputs, network, model.flat, record
    )


def _job(start: Start, asked: dict, given: Data | None, clock: Clock, streaming: bool) -> Job:
    settings, samples, seed = start.settings, start.samples, start.record.seed
    rows = train = to_rows(samples, start.inputs, start.outputs, settings)
    validation = all_rows = fences = None
    if given is not None:
        validation = to_rows(given.encoded(start.encoder), start.inputs, start.outputs, settings)
        validation = replace(validation, team=len(validation.weight))
    elif settings.early_stopping:
        rng = np.random.default_rng([seed, 1])
        train, validation = hold_out(
            rows, samples, settings.validation_fraction, settings.team, rng
        )
        all_rows = rows if settings.reclaims_validation else None
    if settings.recipe.scaling == "robust":
        low, high = (torch.from_numpy(fence) for fence in scaling.target_fences(samples))
        if ((samples.y < low.numpy()) | (samples.y > high.numpy())).any():
            fences = (
                start.outputs.standardize(low).to(rows.y),
                start.outputs.standardize(high).to(rows.y),
            )
    rng = np.random.default_rng([seed, 2, len(start.record.loss_curve)])
    callbacks = list(asked["callbacks"] or [])
    return Job(settings, train, validation, all_rows, fences, callbacks, clock, rng, streaming)


def _problem(samples: Samples, encoder: Encoder, n_flags: int, streaming: bool) -> Problem:
    n_features = samples.x.shape[1]
    return Problem(
        n_rows=len(samples),
        n_inputs=n_features + n_flags,
        n_continuous=n_features - encoder.n_indicators,
        n_outputs=samples.y.shape[1],
        streaming=streaming,
    )


def _refuse_early(asked: dict[str, Any], problem: Problem) -> None:
    """Raise now, before time goes into choosing a preset, if neither preset could work."""
    try:
        resolve_settings(asked, "function", problem)
    except ValueError:
        resolve_settings(asked, "table", problem)


def _seed(random_state: Any) -> int:
    # None takes fresh entropy, where scikit-learn would advance NumPy's global state.
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
