"""Refusing settings that can't work together."""

from typing import Any

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training.losses import LOSSES, SquaredError
from sklearn_gtnn.training.random_features.search import FeatureSearch
from sklearn_gtnn.training.solvers import Solver


def check_combination(
    resolved: dict[str, Any],
    solver: type[Solver],
    shapes: list[Architecture],
    loss: str,
    problem: Problem,
) -> None:
    name, batch_size = resolved["solver"], resolved["batch_size"]
    if solver.needs_squared_error and LOSSES[loss] is not SquaredError:
        raise ValueError(f"solver={name!r} needs the squared error, and can't take {loss!r}.")
    if batch_size is not None and not solver.takes_batches:
        raise ValueError(f"solver={name!r} uses all rows, and can't take {batch_size=}.")
    if resolved["early_stopping"] and (problem.n_groups or problem.n_rows) < 2:
        parts = "groups" if problem.n_groups else "distinct rows"
        raise ValueError(f"early_stopping=True needs 2 {parts}, and there is only 1 sample.")
    if not problem.has_derivatives:
        return
    if not solver.takes_derivatives:
        raise ValueError(
            f"y_gradient can't be used with preset={resolved['preset']!r} and solver={name!r}. "
            "Use preset='function' and solver='auto'."
        )
    if not FeatureSearch.shape_among(shapes) or resolved["dtype"] != "float64" or resolved["alpha"]:
        raise ValueError(
            "y_gradient needs depth=2, n_estimators=1, embedding=None, alpha=0 and "
            "dtype='float64'. Leave those at 'auto'."
        )
