"""Choosing a recipe by held-out error, under conditions that make the comparison fair."""

from dataclasses import replace
from typing import Any

from sklearn_gtnn.methods.candidate import Candidate, Job
from sklearn_gtnn.methods.race import Race
from sklearn_gtnn.methods.recipes import Recipe, recipes
from sklearn_gtnn.preprocessing.encoding import fit_encoder
from sklearn_gtnn.settings.monotone import check_columns
from sklearn_gtnn.settings.sizing import FEWEST_TO_SPLIT
from sklearn_gtnn.training.callbacks import load_checkpoint
from sklearn_gtnn.training.losses import LOSSES

# More rows than this add cost to the comparison, and no precision that matters.
_MOST_ROWS = 50_000


def best_candidate(asked: dict[str, Any], job: Job) -> tuple[Recipe, Candidate]:
    return choose(asked, allowed_recipes(asked, job), job)


def allowed_recipes(asked: dict[str, Any], job: Job) -> list[Recipe]:
    encoder, samples = fit_encoder(job.data, job.rng(), LOSSES[asked["loss"]].link)
    check_columns(asked["monotonic_cst"], encoder.schema, job.data.table)
    return recipes(asked, encoder, samples, job.extremes, job.clock)


def choose(asked: dict[str, Any], recipes: list[Recipe], job: Job) -> tuple[Recipe, Candidate]:
    """The best for a new model. It is untrained unless it was compared just as the user asked.

    Of an earlier model's record, only the seed and the curves go on.
    """
    record = replace(job.record, folds=None, training_state={}, n_compared=len(job.data.y))
    job = replace(job, record=record)
    samples, best = recipes[0].samples, recipes[0]
    if len(recipes) > 1 and len(samples) > 1:
        trial = _trial_settings(asked, recipes, job)

        def candidate(recipe: Recipe) -> Candidate:
            rows = recipe.samples.thinned(_MOST_ROWS)
            return Candidate(replace(recipe, samples=rows).plan(trial), job)

        winner = Race(job.clock).winner(recipes, candidate)
        if trial == asked and len(samples) <= _MOST_ROWS:
            return winner.recipe, winner.candidate
        best = winner.recipe
    if load_checkpoint(asked["callbacks"] or ()):  # which random features would discard
        best = replace(best, solver=asked["solver"])
    return best, Candidate(best.plan(asked), job)


def _trial_settings(asked: dict[str, Any], recipes: list[Recipe], job: Job) -> dict[str, Any]:
    """A comparison needs held-out rows, and the user's callbacks should see only one fit."""
    trial = asked | {"callbacks": None} if asked["callbacks"] else asked
    if asked["n_neighbors"] == "auto" and len(recipes[0].samples) > _MOST_ROWS:
        trial = trial | {"n_neighbors": 0}  # those of a part of the rows would be thrown away
    # Training may go on later, from the model or a checkpoint, so `max_iter` must not decide.
    if asked["callbacks"] or asked["warm_start"]:
        trial = trial | {"max_iter": "auto"}
    if job.validation or all(recipe.solver == "random_features" for recipe in recipes):
        return trial
    if len(recipes[0].samples) < FEWEST_TO_SPLIT:
        return trial | {"early_stopping": True}
    return trial | {"early_stopping": "auto"} if asked["early_stopping"] is False else trial
