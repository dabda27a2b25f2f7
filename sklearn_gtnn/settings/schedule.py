"""How long to train, and on what batches, given the size of the data."""

import math
from dataclasses import replace

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.settings.presets import Preset
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training.solvers import Solver

# A fit stops after this share of its epochs without a gain.
_PATIENCE_SHARE, _LEAST_PATIENCE = 0.25, 3
_MANY_ROWS = 50_000
# For any loss but the squared error. Above this, a log link can diverge.
_SAFE_RATE = 0.02
_MOST_GROWTH = 4
# On seven tables this lowers the error by 3 to 4%, and a higher power gains no more.
_MEMBERS_POWER = 0.5
# On seven tables, 1.4 lowers the error by 1%, but can take twice the time of a free fit.
_MONOTONE_STEPS = 1.25


def enlarged(preset: Preset, effort: float) -> Preset:
    """Five times the steps alone gain half as much as they do on twice the members and width."""
    if not preset.enlarges:
        return preset
    growth = min(max(effort, 1) ** 0.4, _MOST_GROWTH)
    return replace(
        preset,
        width=round(preset.width * growth),
        n_estimators=2 * round(preset.n_estimators * growth / 2),
        learning_rate=preset.learning_rate / math.sqrt(growth),
    )


def default_rate(preset: Preset, problem: Problem, loss: str) -> float:
    """Each weight moves by about the rate, so a neuron's sum moves as the root of its inputs."""
    share = min(1, math.sqrt(preset.full_rate_inputs / problem.n_inputs))
    return share * min(preset.learning_rate, math.inf if loss == "squared_error" else _SAFE_RATE)


def extra_steps(preset: Preset, shape: Architecture, max_params: int | None) -> float:
    """The factor on the steps of a model that underfits for longer than its preset's usual one.

    That is a monotone one, or one with fewer members under a budget, whose steps also cost less.
    """
    if not preset.enlarges:
        return 1
    cut = 1 if max_params is None else max(preset.n_estimators / shape.n_members, 1)
    return cut**_MEMBERS_POWER * (_MONOTONE_STEPS if shape.signs else 1)


def default_schedule(
    preset: Preset, solver: type[Solver], batch_size: int | None, problem: Problem, effort: float
) -> tuple[int, int]:
    """The defaults of `max_iter` and `n_iter_no_change`."""
    if not solver.takes_batches:
        return math.ceil(effort * solver.default_steps), solver.default_patience
    n_batches = math.ceil(problem.n_rows / (batch_size or problem.n_rows))
    epochs = effort * _n_steps(problem) / n_batches
    patience = max(_LEAST_PATIENCE, math.ceil(_PATIENCE_SHARE * epochs))
    return math.ceil(effort * preset.epochs if preset.epochs else epochs), patience


def default_batch_size(problem: Problem) -> int:
    if problem.n_rows > _MANY_ROWS:
        return 1024
    return min(problem.n_rows, 256, max(32, problem.n_rows // 4))


def team_size(problem: Problem) -> int:
    """An ensemble gains from training on after its members have begun to overfit.

    Members that hold out the same rows can show that, but between them they hold out fewer.
    """
    return 2 if problem.n_groups >= 300 else 1


def _n_steps(problem: Problem) -> int:
    """Mini-batch steps: as the root of the rows up to a plateau, then a few epochs' worth."""
    rows = problem.n_rows
    steps = max(min(8 * rows**0.5, 900), min(rows / 80, 4000))
    # On a wide table each step costs more, and overfitting sets in sooner.
    return int(max(300, steps * min(1, (100 / problem.n_inputs) ** 0.5)))
