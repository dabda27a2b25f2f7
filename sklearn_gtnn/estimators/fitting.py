"""A fit from end to end: encode, resolve the settings, scale, split, train, calibrate."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_gtnn.model.fitted import Model, Record
from sklearn_gtnn.model.uncertainty import calibrate
from sklearn_gtnn.preprocessing.encoding import encode, fit_encoder
from sklearn_gtnn.preprocessing.hold_out import hold_out
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Data, Samples
from sklearn_gtnn.settings.resolve import Settings, continued_settings, new_settings
from sklearn_gtnn.training.losses import SquaredError
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Split
from sklearn_gtnn.training.run import train
from sklearn_gtnn.training.threads import threads_for


def fit_model(
    asked: dict[str, Any],
    data: Data,
    validation: Data | None,
    earlier: Model | None,
    streaming: bool,
) -> tuple[Model, GTNNNet]:
    """Train a new model, or a copy of an `earlier` one. `streaming` makes it one pass."""
    clock = Clock(asked["max_time"])
    if earlier is None:
        record = Record(seed=_seed(asked["random_state"]))
        encoder, samples = fit_encoder(data, np.random.default_rng([record.seed, 0]))
        settings = new_settings(asked, encoder, samples, clock, streaming)
        preprocessor = Preprocessor.fitted(encoder, samples, settings.scaling, settings.input_limit)
        network, flat = None, data.y.ndim == 1
    else:
        record, samples = earlier.record, encode(earlier.preprocessor.encoder, data)
        settings = continued_settings(asked, earlier, samples, streaming)
        preprocessor = earlier.preprocessor.widened(samples, settings.input_limit)
        network = copy.deepcopy(earlier.network).to(settings.device, settings.dtype)
        flat = earlier.flat

    with threads_for(len(samples), settings.training.shapes[0].n_params):
        split = _split(preprocessor, samples, validation, settings, record.seed)
        fences = preprocessor.fences(samples, split.train.y) if settings.caps_outliers else None
        rng = np.random.default_rng([record.seed, 2, len(record.loss_curve)])
        solver = settings.solver(settings.training, split, SquaredError(fences), clock, rng)
        same_solver = record.resolved.get("solver") == settings.resolved["solver"]
        state = record.solver_state if same_solver else {}
        net = train(solver, network, preprocessor.outputs.scale.tolist(), state)
        uncertainty = calibrate(net.module_, split.train, split.validation, solver.held_out_losses)

    losses, valid_losses = net.curve("train_loss"), net.curve("valid_loss")
    record = replace(
        record,
        asked=record.asked or settings.asked_architecture,
        resolved=settings.describe(net.module_.architecture),
        loss_curve=record.loss_curve + losses,
        validation_loss_curve=record.validation_loss_curve + valid_losses,
        stop_reason=net.stop_reason_,
        solver_state=solver.get_state(),
    )
    return Model(preprocessor, net.module_, uncertainty, flat, record), net


def _split(
    preprocessor: Preprocessor, samples: Samples, given: Data | None, settings: Settings, seed: int
) -> Split:
    place = settings.training.shapes[0].n_members, settings.dtype, settings.device
    rows = preprocessor.rows(samples, *place)
    if given is not None:
        validation = preprocessor.rows(encode(preprocessor.encoder, given), *place)
        return Split(rows, replace(validation, team=len(validation.weight)))
    if not settings.held_out_fraction:
        return Split(rows)
    rng = np.random.default_rng([seed, 1])
    parts = hold_out(rows, samples, settings.held_out_fraction, settings.team, rng)
    return Split(*parts, rows if settings.reclaims_validation else None)


def _seed(random_state: Any) -> int:
    # None takes fresh entropy, where scikit-learn would advance NumPy's global state.
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
