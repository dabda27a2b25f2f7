"""Refusing settings that can't work together, and naming those that would be ignored."""

from typing import Any

import numpy as np

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.settings.presets import Preset
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training.losses import LOSSES, SquaredError, trained_loss
from sklearn_gtnn.training.solvers import RandomFeatures, Solver
from sklearn_gtnn.training.solvers.rounds import random_layer_shape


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
    kind, transform = LOSSES[loss], asked["target_transform"]
    for index, part in enumerate(targets):
        if fault := kind.fault_of(part, is_first and index == 0):
            raise ValueError(f"{loss=} requires {fault}.")
    if transform in ("auto", None, *kind.stand_ins):
        return
    if transform == "asinh" and kind.estimates_mean:
        raise ValueError(f"target_transform='asinh' keeps quantiles, but not the mean of {loss=}.")
    if transform == "log" and kind.link.is_of_mean:
        raise ValueError(
            f"{loss=} has a logarithm of its own, and can't take target_transform='log'."
        )
    if transform not in ("asinh", "log"):
        raise ValueError(f"target_transform={transform!r} needs loss='log_loss', not {loss=}.")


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
    if solver.needs_squared_error and not isinstance(trained_loss(resolved), SquaredError):
        raise ValueError(f"solver={name!r} needs the squared error, and can't take {loss=}.")
    if batch_size is not None and not solver.takes_batches:
        raise ValueError(f"solver={name!r} uses all rows, and can't take {batch_size=}.")
    if resolved["early_stopping"] and problem.n_groups < 2:
        parts = "groups" if problem.n_rows > 1 else "distinct rows"
        raise ValueError(f"early_stopping=True needs 2 {parts}, and there is only 1 sample.")
    if problem.has_derivatives and not solver.takes_derivatives:
        raise ValueError(
            f"y_gradient can't be used with preset={resolved['preset']!r} and solver={name!r}. "
            "Use preset='function' and solver='auto'."
        )
    # Their weights cancel, which takes float64, and their prior leaves no place for a penalty.
    suits = resolved["preset"] == "function" and resolved["dtype"] == "float64"
    if solver is RandomFeatures and (
        not suits or resolved["alpha"] or not random_layer_shape(shapes)
    ):
        raise ValueError(
            f"{'y_gradient' if problem.has_derivatives else f'solver={name!r}'} needs depth=2, "
            "embedding=None, alpha=0, dtype='float64' and preset='function'. "
            "Leave those at 'auto'."
        )


def ignored_values(
    asked: dict[str, Any],
    resolved: dict[str, Any],
    solver: type[Solver],
    preset: Preset,
    holds_out: bool,
    streaming: bool,
) -> tuple[str, ...]:
    """A message for each explicit value that another setting leaves without effect."""
    causes, patience = {}, resolved["n_iter_no_change"]
    if not solver.has_learning_rate:
        causes["learning_rate_init"] = f"solver={resolved['solver']!r} has no learning rate"
    # The values that end a `fit` may well be set on an estimator that also streams.
    if not streaming:
        if not holds_out:
            causes["validation_fraction"] = "early_stopping=False holds out no rows"
        if patience is None:
            causes["tol"] = "n_iter_no_change=None never stops a fit"
        sets_patience = solver.takes_batches and patience and asked["n_iter_no_change"] == "auto"
        sets_more = solver.grows or sets_patience or (preset.enlarges and asked["effort"] > 1)
        if asked["effort"] != 1 and asked["max_iter"] != "auto" and not sets_more:
            causes["effort"] = (
                f"max_iter={asked['max_iter']} sets the work of solver={resolved['solver']!r}"
            )
    return tuple(
        f"{name}={asked[name]!r} has no effect, because {cause}."
        for name, cause in causes.items()
        if asked[name] != "auto"
    )
