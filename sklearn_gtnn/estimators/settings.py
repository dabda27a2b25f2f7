"""The parameters, resolved once into a record that holds no "auto"."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

from sklearn_gtnn.estimators.limits import check_size
from sklearn_gtnn.estimators.parameters import resolve_device
from sklearn_gtnn.estimators.presets import PRESETS, Preset
from sklearn_gtnn.estimators.scaling import Scaling
from sklearn_gtnn.estimators.sizing import Problem, choose_shapes
from sklearn_gtnn.nn import Architecture

# Steps, and patience. Growth counts patience in rounds, and its allowance ends before its steps.
_FULL_BATCH = {"lbfgs": (1000, 50), "lm": (200, 10)}
_GROWTH = 100_000, 20
_FEWEST_TO_SPLIT = 10
# More validation rows than this add cost, and no precision that matters.
_ENOUGH_VALIDATION_ROWS = 5000
_ENOUGH_GROWTH_VALIDATION_ROWS = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to build and how to train it. Fields named like a parameter mean the same."""

    recipe: Preset
    #: One architecture, or the entrants of a growing preset.
    shapes: list[Architecture]
    exact_width: bool
    max_params: int | None
    standardize: bool
    solver: str
    max_iter: int
    max_time: float | None
    batch_size: int | None
    learning_rate_init: float
    alpha: float
    tol: float
    early_stopping: bool
    validation_fraction: float
    #: How many members hold out the same rows, and are validated as an ensemble.
    team: int
    #: Whether growth takes its held-out rows back once the size is settled.
    reclaims_validation: bool
    n_iter_no_change: int | None
    device: str
    dtype: str
    verbose: int

    @property
    def grows(self) -> bool:
        return self.recipe.grows and self.solver == "lm"

    @property
    def scaling(self) -> Scaling:
        if not self.standardize:
            return "none"
        return "robust" if self.recipe.scaling == "robust" else "standard"

    @property
    def input_limit(self) -> float:
        """Where scaled inputs start to level off. An embedding clips for itself."""
        if self.scaling != "robust":
            return math.inf
        return 6.0 if self.shapes[0].embedded else 2.5


def resolve_settings(
    asked: dict[str, Any],
    preset_name: str,
    problem: Problem,
    fitted_shape: Architecture | None = None,
) -> Settings:
    """Fill in each "auto" from the preset and the data. `asked` has passed `check_parameters`."""
    preset = PRESETS[preset_name]

    def given(name: str, default: Any) -> Any:
        return default if asked[name] == "auto" else asked[name]

    solver = given("solver", _default_solver(asked, preset))
    first_order, grows = solver not in _FULL_BATCH, preset.grows and solver == "lm"
    in_batches = first_order and preset.mini_batches
    batch_size = given("batch_size", _batch_size(problem) if in_batches else None)
    _check_combination(asked, solver, batch_size, problem)
    max_iter, patience = _schedule(preset, solver, batch_size, problem)
    shapes = [fitted_shape] if fitted_shape else _shapes(asked, preset, solver, problem)
    can_split = problem.n_rows >= _FEWEST_TO_SPLIT
    early_stopping = given("early_stopping", preset.early_stopping and can_split)
    enough = _ENOUGH_GROWTH_VALIDATION_ROWS if grows else _ENOUGH_VALIDATION_ROWS
    fraction = min(preset.validation_fraction, enough / problem.n_rows)
    # In a stream the rate never falls, so it starts lower.
    rate = preset.learning_rate * (0.3 if problem.streaming and preset.final_rate_share == 0 else 1)
    stops_early = preset.watches_loss or early_stopping

    settings = Settings(
        recipe=preset,
        shapes=shapes,
        exact_width=asked["width"] != "auto",
        max_params=asked["max_params"],
        standardize=given("standardize", preset.scaling != "none"),
        solver=solver,
        max_iter=given("max_iter", max_iter),
        max_time=asked["max_time"],
        batch_size=batch_size,
        learning_rate_init=given("learning_rate_init", rate),
        alpha=given("alpha", preset.weight_decay if first_order else 0.0),
        tol=given("tol", 1e-2 if grows else 1e-4),
        early_stopping=early_stopping,
        validation_fraction=given("validation_fraction", fraction),
        team=math.gcd(shapes[0].n_members, _team(problem)),
        reclaims_validation=grows and asked["early_stopping"] == "auto",
        n_iter_no_change=given("n_iter_no_change", patience if stops_early else None),
        device=resolve_device(asked["device"]),
        dtype=given("dtype", "float64" if solver == "lm" else preset.dtype),
        verbose=int(asked["verbose"]),
    )
    for shape in shapes:
        check_size(shape, solver, settings.dtype, settings.device)
    return settings


def _default_solver(asked: dict[str, Any], preset: Preset) -> str:
    wants_adam = asked["batch_size"] not in ("auto", None) or asked["learning_rate_init"] != "auto"
    return "adam" if preset.solver == "lm" and wants_adam else preset.solver


def _check_combination(asked: dict, solver: str, batch_size: int | None, problem: Problem) -> None:
    if batch_size is not None and solver in _FULL_BATCH:
        raise ValueError(f"solver={solver!r} uses all rows, and can't take {batch_size=}.")
    if asked["early_stopping"] is True and problem.n_rows < 2:
        raise ValueError("early_stopping=True needs 2 distinct rows, and there is only 1 sample.")


def _shapes(asked: dict, preset: Preset, solver: str, problem: Problem) -> list[Architecture]:
    if preset.grows:
        # One full Q must leave rows enough for the other neurons.
        most = max(2, math.sqrt(problem.n_rows / 10))
        preset = replace(preset, full_rank_inputs=min(preset.full_rank_inputs, most))
    if solver == "lm":
        # A second-order solver can't afford the extras unless they are asked for.
        preset = replace(preset, n_estimators=1, embedding=None)
    else:
        preset = replace(preset, grows=False)
    # Copied, so that a later change to the user's neuron object can't reach the fitted model.
    return copy.deepcopy(choose_shapes(asked, preset, problem))


def _schedule(
    preset: Preset, solver: str, batch_size: int | None, problem: Problem
) -> tuple[int, int]:
    """The defaults of `max_iter` and `n_iter_no_change`."""
    if solver in _FULL_BATCH:
        return _GROWTH if preset.grows and solver == "lm" else _FULL_BATCH[solver]
    epochs = _n_steps(problem) / math.ceil(problem.n_rows / (batch_size or problem.n_rows))
    return preset.epochs or math.ceil(epochs), max(3, math.ceil(epochs / 2))


def _batch_size(problem: Problem) -> int:
    if problem.n_rows > 200_000:
        return 512
    return min(problem.n_rows, 256, max(32, problem.n_rows // 4))


def _n_steps(problem: Problem) -> int:
    """Mini-batch steps: as the root of the rows up to a plateau, then a few epochs' worth."""
    rows = problem.n_rows
    steps = max(min(22 * rows**0.5, 2500), min(rows / 25, 10_000))
    # On a wide table each step costs more, and overfitting sets in sooner.
    return int(max(400, steps * min(1, (100 / problem.n_inputs) ** 0.5)))


def _team(problem: Problem) -> int:
    """An ensemble gains from training on after its members have begun to overfit.

    Members that hold out the same rows can show that, but between them they hold out fewer.
    """
    return 4 if problem.n_rows >= 600 else 2 if problem.n_rows >= 300 else 1


def describe(asked: dict[str, Any], preset: str, settings: Settings, shape: Architecture) -> dict:
    """`settings_`: every parameter, as resolved."""
    neurons = shape.neurons
    resolved = asked | {name: value for name, value in vars(settings).items() if name in asked}
    resolved |= {
        "preset": preset,
        "neuron": neurons[0] if len(set(neurons)) == 1 else neurons,
        "width": shape.widths,
        "depth": shape.depth,
        "architecture": "branched" if shape.branched else "stacked",
        "activation": shape.activation,
        "n_estimators": shape.n_members,
        "embedding": "periodic" if shape.embedded else None,
    }
    if "rank" in asked:
        ranks = tuple(neuron.get_params()["rank"] for neuron in neurons)
        resolved["rank"] = ranks[0] if len(set(ranks)) == 1 else ranks
    return resolved
