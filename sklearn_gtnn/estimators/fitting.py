"""A fit from end to end: encode, resolve the settings, scale, split, train, calibrate."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from torch import Tensor

from sklearn_gtnn.model.calibration import calibrate, recalibrate
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.recentering import recentered
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.model.unknowns import Unknowns, measure_unknowns
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import encode, encode_again, fit_encoder, screened
from sklearn_gtnn.preprocessing.hold_out import draw_positions, held_out_rows, hold_out
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples, SeenRows
from sklearn_gtnn.preprocessing.screening import screening_seconds
from sklearn_gtnn.settings.beginning import choose_recipe
from sklearn_gtnn.settings.continuing import check_architecture, continued_settings, is_outgrown
from sklearn_gtnn.settings.presets import PRESETS
from sklearn_gtnn.settings.resolve import Settings, resolve_settings
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training.losses import Loss
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Split
from sklearn_gtnn.training.run import train
from sklearn_gtnn.training.solvers import Solver
from sklearn_gtnn.training.threads import threads_for

# A stream's intervals rest on about this many of its latest rows.
_STREAM_MEMORY = 500


def fit_model(
    asked: dict[str, Any],
    data: Data,
    validation: Data | None,
    earlier: Model | None,
    streaming: bool,
) -> tuple[Model, GTNNNet]:
    """Train a new model, or a copy of an `earlier` one. `streaming` makes it one pass."""
    clock = Clock(asked["max_time"])
    is_positive = all(part.y.min() > 0 for part in (data, validation) if part)
    record = earlier.record if earlier else Record(seed=_seed(asked["random_state"]))
    if earlier:
        check_architecture(asked, record)
        if not streaming and is_outgrown(earlier, len(data.y), is_positive):
            earlier, record = None, replace(record, seen=SeenRows(), training_state={})
    rng = np.random.default_rng([record.seed, 0])
    if earlier is None:
        encoder, samples = fit_encoder(data, rng)
        preset, transform = choose_recipe(asked, encoder, samples, clock, streaming, is_positive)
        has_time = screening_seconds(*samples.x.shape) < clock.left
        if PRESETS[preset].screens and not streaming and has_time:
            encoder, samples = screened(encoder, samples)
        from sklearn_gtnn.preprocessing.encoding import with_tails
        from sklearn_gtnn.preprocessing.tails import tailed_features

        encoder, samples = with_tails(
            encoder, samples, tailed_features(samples, PRESETS[preset].scaling == "robust")
        )
        problem = Problem.of(samples, encoder, streaming)
        settings = resolve_settings(asked, preset, problem, transform=transform)
        samples = settings.scaling.targets(samples)
        preprocessor = Preprocessor.fitted(encoder, samples, settings.scaling)
        network, flat = None, data.y.ndim == 1 and not settings.scaling.quantiles
    else:
        encoder, samples = encode_again(earlier.preprocessor.encoder, data, record.seen, rng)
        settings = continued_settings(asked, earlier, samples, streaming)
        samples = settings.scaling.targets(samples)
        preprocessor = earlier.preprocessor.widened(encoder, samples, settings.scaling)
        network = (
            copy.deepcopy(earlier.network)
            .requires_grad_()
            .cpu()
            .to(settings.dtype)
            .to(settings.device)
        )
        flat = earlier.flat

    has_own_threads = settings.solver.has_own_threads(
        settings.training, len(samples), settings.device
    )
    with threads_for(len(samples), settings.training.shapes[0].n_params, has_own_threads):
        split, positions = _split(preprocessor, samples, validation, settings, record)
        loss = _loss(settings, preprocessor, samples, split.train.y)
        rng = np.random.default_rng([record.seed, 2, len(record.loss_curve)])
        solver = settings.solver(settings.training, split, loss, clock, rng)
        same_solver = record.resolved.get("solver") == settings.resolved["solver"]
        state = record.training_state if same_solver else {}
        net, state = train(solver, network, preprocessor.outputs, state)
        errors = _calibrate(solver, preprocessor, samples, net, earlier, streaming)
        if settings.recenters:
            seen = encode(encoder, data) if encoder.effects else samples
            preprocessor = recentered(preprocessor, net.module_, seen)

    record = replace(
        record,
        asked=record.asked or settings.asked_architecture,
        resolved=settings.describe(net.module_.architecture),
        loss_curve=record.loss_curve + net.curves_["train_loss"],
        validation_loss_curve=record.validation_loss_curve + net.curves_["valid_loss"],
        stop_reason=net.stop_reason_,
        n_fitted=record.n_fitted if streaming else len(samples),
        n_streamed=record.n_streamed + len(samples) if streaming else 0,
        seen=record.seen.all_trained()
        if earlier and streaming
        else SeenRows.of(samples, positions),
        training_state=state,
    )
    return Model(preprocessor, net.module_, *errors, flat, record), net


def _loss(settings: Settings, preprocessor: Preprocessor, samples: Samples, like: Tensor) -> Loss:
    return settings.loss(
        scale=preprocessor.outputs.scale.to(like),
        levels=like.new_tensor(settings.levels),
    )


def _split(
    preprocessor: Preprocessor,
    samples: Samples,
    given: Data | None,
    settings: Settings,
    record: Record,
) -> tuple[Split, np.ndarray | None]:
    """The split, and the rows' positions if the held-out ones will stay unseen."""
    n_members = settings.training.shapes[0].n_members
    place = n_members, settings.dtype, settings.device
    rows = preprocessor.rows(samples, *place)
    if given is not None:
        validation = preprocessor.rows(
            settings.scaling.targets(encode(preprocessor.encoder, given)), *place
        )
        return Split(rows, replace(validation, team=n_members)), None
    if not settings.held_out_fraction:
        return Split(rows), None
    positions, is_fresh = draw_positions(
        samples, record.seen, np.random.default_rng([record.seed, 1])
    )
    n_teams, fraction = n_members // settings.team, settings.held_out_fraction
    split = hold_out(rows, held_out_rows(samples, positions, n_teams, fraction), is_fresh)
    if settings.reclaims_validation:
        return replace(split, whole=rows), None
    return split, np.where(is_fresh, positions, np.nan)


def _calibrate(
    solver: Solver,
    preprocessor: Preprocessor,
    samples: Samples,
    net: GTNNNet,
    earlier: Model | None,
    streaming: bool,
) -> tuple[Uncertainty, Unknowns]:
    network, split = net.module_, solver.split
    # A pass to predict costs about a quarter of one to train.
    unknowns = measure_unknowns(
        network, preprocessor, split.train, 4 * len(net.curves_["train_loss"])
    )
    if not (earlier and streaming):
        before = earlier.uncertainty if earlier else None
        return calibrate(network, solver, before), unknowns
    record, n_new = earlier.record, len(samples)
    n_before, seen = record.n_fitted + record.n_streamed, record.seen.includes(samples).mean()
    share = n_new / (n_new + min(n_before, _STREAM_MEMORY))
    return (
        recalibrate(earlier.uncertainty, network, solver, seen, share, n_before + n_new),
        earlier.unknowns.blended(unknowns, share),
    )


def _seed(random_state: Any) -> int:
    # None takes fresh entropy, where scikit-learn would advance NumPy's global state.
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
