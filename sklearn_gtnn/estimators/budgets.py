"""Models for several budgets, of which none is worse than a smaller one."""

from collections.abc import Iterator
from dataclasses import replace

from sklearn_gtnn.estimators.finishing import Fitted, finished
from sklearn_gtnn.learners.choice import allowed_learners, best_result
from sklearn_gtnn.learners.predictions import Predictions
from sklearn_gtnn.learners.result import Result
from sklearn_gtnn.learners.sparse.learner import fit_sparse
from sklearn_gtnn.learners.task import Request
from sklearn_gtnn.settings.sparse import check_sparse


def check_budget(request: Request, budget: int | None) -> None:
    """Raise, without training, if no model can be built within the budget."""
    if request.asked["architecture"] == "sparse":
        check_sparse(request.asked, budget, request.data.y[0].size)
    else:
        allowed_learners(replace(request, asked=request.asked | {"max_params": budget}))


def fit_budgets(request: Request, budgets: list[int]) -> list[Fitted]:
    """In the order of `budgets`. A model that does better than a larger one serves for both."""
    falling = sorted(set(budgets), reverse=True)
    check_budget(request, falling[-1])
    path = fit_sparse if request.asked["architecture"] == "sparse" else _fit_each
    found, best = {}, None
    for budget, own in zip(
        falling[::-1], [*map(_judged, path(request, falling))][::-1], strict=True
    ):
        best = best if best and own[1].is_worse_than(best[1]) else own
        found[budget] = best[0]
    return [found[budget] for budget in budgets]


def _fit_each(request: Request, budgets: list[int]) -> Iterator[Result]:
    for index, budget in enumerate(budgets):
        clock = request.clock.part(1 / (len(budgets) - index))
        yield best_result(
            replace(request, asked=request.asked | {"max_params": budget}, clock=clock)
        )


def _judged(result: Result) -> tuple[Fitted, Predictions]:
    """The model, and its held-out predictions by its own scaler, which may have been recentred."""
    fitted = finished(result)
    task = replace(result.task, preprocessor=fitted[0].preprocessor)
    return fitted, replace(result.held_out, task=task)
