"""A fresh fit, a warm start and a stream, each from the user's data to a model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_gtnn.methods.calibration import calibrate, recalibrate
from sklearn_gtnn.methods.candidate import Candidate, Job, Result, threads_of
from sklearn_gtnn.methods.recipes import recipes, stream_recipe
from sklearn_gtnn.methods.selection import choose
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.model.unknowns import Unknowns, measure_unknowns
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import encode, fit_encoder
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.recentering import network_outputs, recentered
from sklearn_gtnn.preprocessing.samples import SeenRows
from sklearn_gtnn.preprocessing.wild_targets import extreme_targets, warn_of_wild_targets
from sklearn_gtnn.settings.continuing import (
    check_architecture,
    has_grown,
    must_start_afresh,
)
from sklearn_gtnn.settings.planning import Plan, continued_plan
from sklearn_gtnn.training.losses import LOSSES
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import Clock

# A stream's intervals rest on about this many of its latest rows.
_STREAM_MEMORY = 500
_MOST_CHECKED_ROWS = 50_000

Fitted = tuple[Model, GTNNNet]


def fit_model(
    asked: dict[str, Any],
    data: Data,
    validation: Data | None,
    earlier: Model | None,
    streaming: bool,
) -> Fitted:
    """Train a new model, or a copy of an `earlier` one. `streaming` makes it one pass."""
    record = earlier.record if earlier else Record(seed=_seed(asked["random_state"]))
    job = Job(data, validation, record, Clock(asked["max_time"]))
    if earlier is None:
        return _begin_stream(asked, job) if streaming else _fit_afresh(asked, job)
    check_architecture(asked, record)
    return _stream(asked, job, earlier) if streaming else _warm_start(asked, job, earlier)


def _fit_afresh(asked: dict[str, Any], job: Job) -> Fitted:
    return _fitted(_best_candidate(asked, job))


def _warm_start(asked: dict[str, Any], job: Job, earlier: Model) -> Fitted:
    if must_start_afresh(earlier, job.data, job.is_positive):
        return _fit_afresh(asked, job)
    if has_grown(job.record, job.data):
        best = None
        if asked["preset"] in ("auto", "function"):
            with suppress(ValueError):  # as when new levels leave no room in `max_params`
                best = _best_candidate(asked, job)
        if best and _method(best.plan.settings.resolved) != _method(job.record.resolved):
            return _fitted(best)
        job = replace(job, record=replace(job.record, n_compared=len(job.data.y)))
    plan = continued_plan(asked, earlier, job.data, False, job.rng())
    return _fitted(Candidate(plan, job), earlier)


def _begin_stream(asked: dict[str, Any], job: Job) -> Fitted:
    recipe = stream_recipe(asked, *fit_encoder(job.data, job.rng(), LOSSES[asked["loss"]].link))
    return _fitted(Candidate(recipe.plan(asked, streaming=True), job))


def _stream(asked: dict[str, Any], job: Job, earlier: Model) -> Fitted:
    plan, record = continued_plan(asked, earlier, job.data, True, job.rng()), job.record
    result, n_new = Candidate(plan, job).result(), len(plan.samples)
    network, n_before = result.net.module_, record.n_fitted + record.n_streamed
    share = n_new / (n_new + min(n_before, _STREAM_MEMORY))
    seen = record.seen.includes(plan.samples).mean()
    with threads_of(plan):
        unknowns = earlier.unknowns.blended(_unknowns(result), share)
        uncertainty = recalibrate(
            earlier.uncertainty, network, result.solver, seen, share, n_before + n_new
        )
    record = replace(_record(result, record), seen=record.seen.all_trained())
    return Model(
        plan.preprocessor, network, uncertainty, unknowns, earlier.flat, record
    ), result.net


def _best_candidate(asked: dict[str, Any], job: Job) -> Candidate:
    """For a new model. Of an earlier one's record, only the seed and the curves go on."""
    record = replace(job.record, seen=SeenRows(), training_state={}, n_compared=len(job.data.y))
    job = replace(job, record=record)
    encoder, samples = fit_encoder(job.data, job.rng(), LOSSES[asked["loss"]].link)
    return choose(asked, recipes(asked, encoder, samples, job.is_positive, job.clock), job)


def _method(resolved: dict[str, Any]) -> tuple:
    """What a model can't change by training on."""
    return resolved["preset"], resolved["target_transform"], resolved["solver"] == "random_features"


def _fitted(candidate: Candidate, earlier: Model | None = None) -> Fitted:
    """Train to the end, and calibrate."""
    result, plan, job = candidate.result(), candidate.plan, candidate.job
    network, record = result.net.module_, _record(result, job.record)
    with threads_of(plan):
        unknowns = _unknowns(result)
        uncertainty = calibrate(network, result.solver, earlier.uncertainty if earlier else None)
        preprocessor = _with_checked_mean(plan, result, job.data)
    flat = earlier.flat if earlier else job.data.y.ndim == 1 and not plan.settings.scaling.quantiles
    return Model(preprocessor, network, uncertainty, unknowns, flat, record), result.net


def _record(result: Result, before: Record) -> Record:
    settings, net, n_rows = result.plan.settings, result.net, len(result.plan.samples)
    streaming = settings.training.streaming
    return replace(
        before,
        asked=before.asked or settings.asked_architecture,
        resolved=settings.describe(net.module_.architecture),
        loss_curve=before.loss_curve + net.curves_["train_loss"],
        validation_loss_curve=before.validation_loss_curve + net.curves_["valid_loss"],
        stop_reason=str(net.stop_reason_),
        n_fitted=before.n_fitted if streaming else n_rows,
        n_streamed=before.n_streamed + n_rows if streaming else 0,
        seen=SeenRows.of(result.plan.samples, result.positions),
        training_state=result.state,
    )


def _unknowns(result: Result) -> Unknowns:
    # A pass to predict costs about a quarter of one to train.
    net, n_passes = result.net, 4 * len(result.net.curves_["train_loss"])
    rows = result.solver.split.train
    return measure_unknowns(net.module_, result.plan.preprocessor, rows, n_passes)


def _with_checked_mean(plan: Plan, result: Result, data: Data) -> Preprocessor:
    """Recentred if the settings ask for it. Wild targets, which move a mean, get a warning."""
    settings, preprocessor, encoder = plan.settings, plan.preprocessor, plan.preprocessor.encoder
    is_transformed = settings.scaling.link.transforms_targets
    fits_mean = settings.chose_logarithm or (settings.loss.estimates_mean and not is_transformed)
    if settings.training.streaming or not fits_mean:
        return preprocessor
    # In training, a row's effects came from other rows, but `predict` takes them from all.
    samples = encode(encoder, data) if encoder.effects else plan.samples
    samples = samples.thinned(_MOST_CHECKED_ROWS)
    is_extreme = extreme_targets(samples.y)
    if not (settings.recenters or is_extreme.any()):
        return preprocessor
    z = network_outputs(preprocessor, result.net.module_, samples)
    warn_of_wild_targets(samples, is_extreme, preprocessor.outputs(z).numpy())
    return recentered(preprocessor, samples, z) if settings.recenters else preprocessor


def _seed(random_state: Any) -> int:
    # None takes fresh entropy, where scikit-learn would advance NumPy's global state.
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
