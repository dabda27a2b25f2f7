"""Refusing settings that can't work together."""

from typing import Any

import numpy as np

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training.losses import LOSSES, SquaredError
from sklearn_gtnn.training.random_features.search import FeatureSearch
from sklearn_gtnn.training.solvers import Solver


def check_loss(asked: dict[str, Any], targets: list[np.ndarray], is_first: bool) -> None:
    """`targets` are those for training, and then any for validation."""
    loss, quantile, y = asked["loss"], asked["quantile"], targets[0]
    if loss == "quantile" and quantile is None:
        raise ValueError("loss='quantile' needs a quantile, such as quantile=0.9.")
    if several_quantiles(asked) and y[0].size > 1:
        raise ValueError(
            f"{quantile=} gives a column for each, so y must have one output, not {y[0].size}. "
            "Pass one quantile, or fit a model for each output."
        )
    if fault := LOSSES[loss].fault_of(lowest := min(part.min() for part in targets)):
        raise ValueError(f"{loss=} requires {fault} y, and y holds {lowest:g}.")
    if LOSSES[loss].has_log_link and is_first and not y.any(0).all():
        raise ValueError(f"{loss=} requires sum(y) > 0, and y is all zeros.")
    if LOSSES[loss].has_log_link and asked["target_transform"] == "log":
        raise ValueError(
            f"{loss=} has a logarithm of its own, and can't take target_transform='log'."
        )


def several_quantiles(asked: dict[str, Any]) -> tuple[float, ...]:
    """Empty unless a sequence is in use. As in scikit-learn, other losses ignore `quantile`."""
    is_sequence = asked["loss"] == "quantile" and isinstance(asked["quantile"], tuple)
    return asked["quantile"] if is_sequence else ()


def check_combination(
    resolved: dict[str, Any],
    solver: type[Solver],
    shapes: list[Architecture],
    problem: Problem,
) -> None:
    name, batch_size, loss = resolved["solver"], resolved["batch_size"], resolved["loss"]
    if solver.needs_squared_error and LOSSES[loss] is not SquaredError:
        raise ValueError(f"solver={name!r} needs the squared error, and can't take {loss=}.")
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
    if not FeatureSearch.shape_among(shapes, resolved["dtype"] == "float64", resolved["alpha"]):
        raise ValueError(
            "y_gradient needs depth=2, n_estimators=1, embedding=None, alpha=0 and "
            "dtype='float64'. Leave those at 'auto'."
        )
