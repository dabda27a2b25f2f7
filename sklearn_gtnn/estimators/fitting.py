"""A fresh fit, a warm start and a stream, each from the user's data to a model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_gtnn.estimators.budgets import fit_budgets
from sklearn_gtnn.estimators.finishing import Fitted, finished
from sklearn_gtnn.methods.candidate import Candidate, Job
from sklearn_gtnn.methods.recipes import stream_recipe
from sklearn_gtnn.methods.selection import best_candidate
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.record import Record
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import fit_encoder
from sklearn_gtnn.settings.continuing import (
    check_architecture,
    has_grown,
    must_start_afresh,
)
from sklearn_gtnn.settings.monotone import check_columns
from sklearn_gtnn.settings.planning import continued_plan
from sklearn_gtnn.training.losses import LOSSES
from sklearn_gtnn.training.pace import Clock


def fit_model(
    asked: dict[str, Any],
    data: Data,
    validation: Data | None,
    earlier: Model | None,
    streaming: bool,
) -> Fitted:
    """Train a new model, or a copy of an `earlier` one. `streaming` makes it one pass."""
    job = new_job(asked, data, validation, earlier)
    if earlier is None:
        # One pass can't show which weights to keep, so a sparse stream begins with a whole fit.
        is_one_pass = streaming and asked["architecture"] != "sparse"
        return _begin_stream(asked, job) if is_one_pass else _fit_afresh(asked, job)
    check_architecture(asked, job.record)
    return _stream(asked, job, earlier) if streaming else _warm_start(asked, job, earlier)


def new_job(
    asked: dict[str, Any], data: Data, validation: Data | None, earlier: Model | None = None
) -> Job:
    record = earlier.record if earlier else Record(seed=_seed(asked["random_state"]))
    return Job(data, validation, record, Clock(asked["max_time"]))


def _fit_afresh(asked: dict[str, Any], job: Job) -> Fitted:
    if asked["architecture"] == "sparse":
        return fit_budgets(asked, job, [asked["max_params"]])[0]
    return _fitted(best_candidate(asked, job)[1])


def _warm_start(asked: dict[str, Any], job: Job, earlier: Model) -> Fitted:
    if must_start_afresh(earlier, job.data, job.is_positive):
        return _fit_afresh(asked, job)
    if has_grown(job.record, job.data):
        best = None
        if asked["preset"] in ("auto", "function"):
            with suppress(ValueError):  # as when new levels leave no room in `max_params`
                best = best_candidate(asked, job)[1]
        if best and _method(best.plan.settings.resolved) != _method(job.record.resolved):
            return _fitted(best)
        job = replace(job, record=replace(job.record, n_compared=len(job.data.y)))
    plan = continued_plan(asked, earlier, job.data, False, job.rng())
    return _fitted(Candidate(plan, job), earlier)


def _begin_stream(asked: dict[str, Any], job: Job) -> Fitted:
    recipe = stream_recipe(asked, *fit_encoder(job.data, job.rng(), LOSSES[asked["loss"]].link))
    check_columns(asked["monotonic_cst"], recipe.encoder.schema, job.data.table)
    return _fitted(Candidate(recipe.plan(asked, streaming=True), job))


def _stream(asked: dict[str, Any], job: Job, earlier: Model) -> Fitted:
    plan = continued_plan(asked, earlier, job.data, True, job.rng())
    return _fitted(Candidate(plan, job), earlier)


def _method(resolved: dict[str, Any]) -> tuple:
    """What a model can't change by training on."""
    return resolved["preset"], resolved["target_transform"], resolved["solver"] == "random_features"


def _fitted(candidate: Candidate, earlier: Model | None = None) -> Fitted:
    return finished(candidate.result(), candidate.job, earlier)


def _seed(random_state: Any) -> int:
    # None takes fresh entropy, where scikit-learn would advance NumPy's global state.
    if random_state is None:
        return int(np.random.default_rng().integers(2**63))
    if isinstance(random_state, int):
        return random_state
    return int(check_random_state(random_state).randint(2**31))
