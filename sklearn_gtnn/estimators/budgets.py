"""Models for several budgets from one run, of which none is worse than a smaller one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sklearn_gtnn.estimators.finishing import Fitted, finished
from sklearn_gtnn.methods.candidate import Job
from sklearn_gtnn.methods.narrowing import dense_candidates
from sklearn_gtnn.methods.predictions import Predictions
from sklearn_gtnn.methods.selection import allowed_recipes
from sklearn_gtnn.methods.sparse.choice import best_teacher
from sklearn_gtnn.methods.sparse.search import PruningSearch, handover_size
from sklearn_gtnn.settings.sparse import check_sparse
from sklearn_gtnn.training.threads import one_thread

# Of a time limit, for the model that sparse networks imitate.
_TEACHER_SHARE = 0.4

Path = Iterator[tuple[Fitted, Predictions]]


def check_budget(asked: dict[str, Any], job: Job, budget: int | None) -> None:
    """Raise, without training, if no model can be built within the budget."""
    if asked["architecture"] == "sparse":
        check_sparse(asked, budget, job.data.y[0].size)
    else:
        allowed_recipes(asked | {"max_params": budget}, job)


def fit_budgets(asked: dict[str, Any], job: Job, budgets: list[int]) -> list[Fitted]:
    """In the order of `budgets`. A model that does better than a larger one serves for both."""
    falling = sorted(set(budgets), reverse=True)
    check_budget(asked, job, falling[-1])
    path = _sparse_path if asked["architecture"] == "sparse" else _dense_path
    found, best = {}, None
    for budget, own in reversed(list(zip(falling, path(asked, job, falling), strict=True))):
        best = best if best and own[1].is_worse_than(best[1]) else own
        found[budget] = best[0]
    return [found[budget] for budget in budgets]


def _dense_path(asked: dict[str, Any], job: Job, budgets: list[int]) -> Path:
    for candidate in dense_candidates(asked, job, budgets):
        fitted = finished(candidate.result(), candidate.job)
        yield _as_finished(fitted, candidate.held_out())


def _sparse_path(asked: dict[str, Any], job: Job, budgets: list[int]) -> Path:
    own = replace(job, clock=job.clock.part(_TEACHER_SHARE))
    teacher = best_teacher(asked, own, max(handover_size(budgets[0]), budgets[0]))
    # Its matrices are small, and a seed then gives the same model on any number of threads.
    with one_thread():
        students = PruningSearch(asked, teacher, budgets, job.clock).best_students()
    for budget, student in zip(budgets, students, strict=True):
        with one_thread():
            fitted = finished(student.result(asked | {"max_params": budget}), teacher.job)
        yield _as_finished(fitted, student.compared)


def _as_finished(fitted: Fitted, held: Predictions) -> tuple[Fitted, Predictions]:
    """With the finished model's scaler, which may have been recentred."""
    return fitted, replace(held, plan=replace(held.plan, preprocessor=fitted[0].preprocessor))
