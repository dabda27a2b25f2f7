"""A fit from end to end: encode, resolve the settings, scale, split, train, calibrate."""

import copy
import math
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_gtnn.methods.beginning import choose_recipe
from sklearn_gtnn.methods.calibration import calibrate, recalibrate
from sklearn_gtnn.methods.ensemble import new_network
from sklearn_gtnn.methods.growth import Growth
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.recentering import network_outputs, recentered
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.model.unknowns import Unknowns, measure_unknowns
from sklearn_gtnn.model.wild_targets import extreme_targets, warn_of_wild_targets
from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import Encoder, encode, fit_encoder, screened
from sklearn_gtnn.preprocessing.hold_out import draw_positions, held_out_rows, hold_out
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples, SeenRows
from sklearn_gtnn.preprocessing.screening import screening_seconds
from sklearn_gtnn.settings.continuing import check_architecture, is_outgrown
from sklearn_gtnn.settings.planning import Plan, continued_plan, new_plan
from sklearn_gtnn.settings.presets import PRESETS
from sklearn_gtnn.settings.resolve import Settings
from sklearn_gtnn.training.losses import LOSSES
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Split
from sklearn_gtnn.training.run import train
from sklearn_gtnn.training.solvers import Solver
from sklearn_gtnn.training.threads import threads_for

# A stream's intervals rest on about this many of its latest rows.
_STREAM_MEMORY = 500
_MOST_CHECKED_ROWS = 50_000


@dataclass(frozen=True)
class _Job:
    """What every stage of one fit needs. `earlier` is the model to go on from, if any."""

    data: Data
    validation: Data | None
    earlier: Model | None
    record: Record
    streaming: bool
    clock: Clock


@dataclass(frozen=True)
class _Trained:
    plan: Plan
    solver: Solver
    net: GTNNNet
    state: dict[str, Any]
    #: Of the rows, if the held-out ones stay unseen.
    positions: np.ndarray | None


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
        if not streaming and is_outgrown(earlier, data, is_positive):
            earlier, record = None, replace(record, seen=SeenRows(), training_state={})
    job = _Job(data, validation, earlier, record, streaming, clock)
    rng = np.random.default_rng([record.seed, 0])
    if earlier is None:
        trained = _train_afresh(asked, job, is_positive, rng)
    else:
        trained = _train(continued_plan(asked, earlier, data, streaming, rng), job)
    return _finish(trained, job), trained.net


def _train_afresh(
    asked: dict[str, Any], job: _Job, is_positive: bool, rng: np.random.Generator
) -> _Trained:
    """On all columns or, if that has less held-out error, on those that screening keeps."""
    whole = encoder, samples = fit_encoder(job.data, rng, LOSSES[asked["loss"]].link)
    recipe = choose_recipe(asked, encoder, samples, job.clock, job.streaming, is_positive)
    has_time = screening_seconds(*samples.x.shape) < job.clock.left
    may_screen = PRESETS[recipe[0]].screens and has_time and not job.streaming
    narrow = screened(*whole) if may_screen and samples.n_groups > 1 else whole
    if not narrow[0].ignored:
        return _train(new_plan(asked, *recipe, *whole, job.streaming), job)

    # The trials need held-out rows, and the user's callbacks should see only one fit.
    trial_asked = asked | {"callbacks": None, "verbose": 0}
    if asked["early_stopping"] is False:
        trial_asked["early_stopping"] = True
    is_final = trial_asked == asked

    def trial(columns: tuple[Encoder, Samples], n_fits_left: int) -> _Trained:
        plan = new_plan(trial_asked, *recipe, *columns, False)
        return _train(plan, replace(job, clock=job.clock.part(1 / n_fits_left)))

    trials = [(narrow, trial(narrow, 3 - is_final))]
    # On all columns, a fit may not fit in `max_params` or the memory, or may diverge.
    with suppress(ValueError):
        trials.append((whole, trial(whole, 2 - is_final)))
    columns, best = min(trials, key=lambda each: _held_out_loss(each[1]))
    return best if is_final else _train(new_plan(asked, *recipe, *columns, False), job)


def _held_out_loss(trained: _Trained) -> float:
    return min(trained.net.scaled_curves_["valid_loss"], default=math.inf)


def _train(plan: Plan, job: _Job) -> _Trained:
    settings, preprocessor, record = plan.settings, plan.preprocessor, job.record
    network = _copy_of(job.earlier.network, settings) if job.earlier else None
    with _threads(plan):
        split, positions = _split(preprocessor, plan.samples, job.validation, settings, record)
        loss = settings.loss.of(preprocessor.outputs, split.train.y, settings.levels)
        rng = np.random.default_rng([record.seed, 2, len(record.loss_curve)])
        solver = (Growth if settings.solver.grows else settings.solver)(
            settings.training, split, loss, job.clock, rng
        )
        same_solver = record.resolved.get("solver") == settings.resolved["solver"]
        state = record.training_state if same_solver else {}
        if network is None and not solver.grows:
            network = new_network(settings.training, split.train, loss, job.clock, rng)
        net, state = train(solver, network, job.earlier is None, preprocessor.outputs, state)
    return _Trained(plan, solver, net, state, positions)


def _finish(trained: _Trained, job: _Job) -> Model:
    plan, net, earlier, streaming = trained.plan, trained.net, job.earlier, job.streaming
    settings, samples, record = plan.settings, plan.samples, job.record
    with _threads(plan):
        errors = _calibrate(trained.solver, plan.preprocessor, samples, net, earlier, streaming)
        preprocessor = _with_checked_mean(plan, net.module_, job)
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
        else SeenRows.of(samples, trained.positions),
        training_state=trained.state,
    )
    flat = earlier.flat if earlier else job.data.y.ndim == 1 and not settings.scaling.quantiles
    return Model(preprocessor, net.module_, *errors, flat, record)


def _with_checked_mean(plan: Plan, network: Network, job: _Job) -> Preprocessor:
    """Recentred if the settings ask for it. Wild targets, which move a mean, get a warning."""
    settings, preprocessor, encoder = plan.settings, plan.preprocessor, plan.preprocessor.encoder
    if (
        job.streaming
        or settings.scaling.link.transforms_targets
        or not settings.loss.estimates_mean
    ):
        return preprocessor
    # In training, a row's effects came from other rows, but `predict` takes them from all.
    samples = encode(encoder, job.data) if encoder.effects else plan.samples
    samples = samples.thinned(_MOST_CHECKED_ROWS)
    is_extreme = extreme_targets(samples.y)
    if not (settings.recenters or is_extreme.any()):
        return preprocessor
    z = network_outputs(preprocessor, network, samples)
    warn_of_wild_targets(samples, is_extreme, preprocessor.outputs(z).numpy())
    return recentered(preprocessor, samples, z) if settings.recenters else preprocessor


def _copy_of(network: Network, settings: Settings) -> Network:
    return copy.deepcopy(network).requires_grad_().cpu().to(settings.dtype).to(settings.device)


def _threads(plan: Plan) -> AbstractContextManager:
    settings, n_rows = plan.settings, len(plan.samples)
    has_own = settings.solver.has_own_threads(settings.training, n_rows, settings.device)
    return threads_for(n_rows, settings.training.shapes[0].n_params, has_own)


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
