"""The parameters, resolved once into a record that holds no "auto"."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from skorch.callbacks import LRScheduler

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.nn.neurons import Trigonometric
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import Scaling, flagged_columns
from sklearn_gtnn.settings.devices import choose_device
from sklearn_gtnn.settings.limits import check_size
from sklearn_gtnn.settings.presets import PRESETS, Preset
from sklearn_gtnn.settings.probe import Findings, probe
from sklearn_gtnn.settings.schedule import default_batch_size, default_schedule, team_size
from sklearn_gtnn.settings.sizing import Problem, choose_shapes
from sklearn_gtnn.training.callbacks import bare, need_validation
from sklearn_gtnn.training.losses import LOSSES, Loss, SquaredError
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.random_features.search import FeatureSearch
from sklearn_gtnn.training.solvers import SOLVERS, Solver

#: The parameters that a warm start may not change.
ARCHITECTURE = (
    *("neuron", "width", "depth", "max_params", "architecture", "preset"),
    *("activation", "n_estimators", "embedding", "standardize", "target_transform"),
)
_FEWEST_TO_SPLIT = 10


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to scale, what to build, and how to train it."""

    scaling: Scaling
    caps_outliers: bool
    #: The share of rows that each member validates on; 0 for none.
    held_out_fraction: float
    #: How many members hold out the same rows, and are validated as an ensemble.
    team: int
    #: Whether the solver may end on the held-out rows too.
    reclaims_validation: bool
    loss: type[Loss]
    solver: type[Solver]
    training: Options
    device: str
    dtype: torch.dtype
    #: For the record: the parameters that a warm start may not change, and all as resolved.
    asked_architecture: dict[str, Any]
    resolved: dict[str, Any]

    def describe(self, shape: Architecture) -> dict[str, Any]:
        """`settings_`, given the shape that training ended with."""
        neurons = shape.neurons
        resolved = self.resolved | {
            "neuron": neurons[0] if len(set(neurons)) == 1 else neurons,
            "width": shape.widths,
            "depth": shape.depth,
            "architecture": "branched" if shape.branched else "stacked",
            "activation": shape.activation,
            "n_estimators": shape.n_members,
            "embedding": "periodic" if shape.embedded else None,
        }
        if "rank" in resolved:
            ranks = tuple(neuron.get_params()["rank"] for neuron in neurons)
            resolved["rank"] = ranks[0] if len(set(ranks)) == 1 else ranks
        return resolved


def new_settings(
    asked: dict[str, Any],
    encoder: Encoder,
    samples: Samples,
    clock: Clock,
    streaming: bool,
    is_positive: bool,
) -> Settings:
    """`is_positive` says that all targets are, those for validation too."""
    problem = Problem.of(samples, encoder, len(flagged_columns(samples.x)), streaming)
    preset, findings = asked["preset"], Findings()
    # Only "function" learns from derivatives, and finds waves that carry on.
    if preset == "auto" and not streaming and (problem.has_derivatives or _forecasts_waves(asked)):
        preset = "function"
    may_log = asked["target_transform"] == "auto" and asked["standardize"] is not False
    may_log = may_log and is_positive and asked["extrapolation"] == "bounded"
    if not streaming and (preset == "auto" or (preset == "function" and may_log)):
        _refuse_early(asked, preset, problem)
        logged = Scaling("none", logarithmic=asked["target_transform"] == "log").transformed(
            samples
        )
        findings = probe(logged, encoder.schema.is_numeric, clock.part(0.25))
    if preset == "auto":
        preset = "function" if findings.is_function else "table"
    return resolve_settings(
        asked, preset, problem, transform="log" if may_log and findings.takes_logarithm else None
    )


def resolve_settings(
    asked: dict[str, Any],
    preset_name: str,
    problem: Problem,
    fitted_shape: Architecture | None = None,
    rate_share: float = 1,
    transform: str | None = None,
) -> Settings:
    """Fill in each "auto" from the preset and the data. `asked` has passed `check_parameters`."""
    preset, resolved = PRESETS[preset_name], asked | {"preset": preset_name}

    def settle(name: str, default: Any) -> Any:
        if resolved[name] == "auto":
            resolved[name] = default
        return resolved[name]

    if problem.streaming:
        resolved |= {"max_iter": 1, "early_stopping": False}
    name = settle("solver", _default_solver(asked, preset, problem))
    solver = preset.own_solvers.get(name, SOLVERS[name])
    if solver.needs_squared_error and LOSSES[preset.loss] is not SquaredError:
        raise ValueError(
            f"solver={name!r} needs the squared error, and can't take {preset.loss!r}."
        )
    in_batches = solver.takes_batches and preset.mini_batches
    batch_size = settle("batch_size", default_batch_size(problem) if in_batches else None)
    if batch_size is not None and not solver.takes_batches:
        raise ValueError(f"solver={name!r} uses all rows, and can't take {batch_size=}.")
    if resolved["early_stopping"] is True and (problem.n_groups or problem.n_rows) < 2:
        parts = "groups" if problem.n_groups else "distinct rows"
        raise ValueError(f"early_stopping=True needs 2 {parts}, and there is only 1 sample.")
    shapes = [fitted_shape] if fitted_shape else _shapes(asked, preset, solver, problem)

    max_iter, patience = default_schedule(preset, solver, batch_size, problem, asked["effort"])
    can_split = problem.n_rows >= _FEWEST_TO_SPLIT and problem.n_groups != 1
    callbacks = tuple(asked["callbacks"] or ())
    has_scheduler = any(isinstance(callback, LRScheduler) for callback in bare(callbacks))
    is_watched = resolved["early_stopping"] == "auto" and can_split and need_validation(callbacks)
    early_stopping = settle("early_stopping", preset.early_stopping and can_split)
    enough = solver.enough_validation_rows / problem.n_rows
    fraction = settle("validation_fraction", min(preset.validation_fraction, enough))
    # In a stream the rate never falls, so it starts lower.
    rate = preset.learning_rate * (0.3 if problem.streaming and preset.final_rate_share == 0 else 1)
    rate = settle("learning_rate_init", rate if has_scheduler else rate * rate_share)
    standardize = settle("standardize", preset.scaling != "none")
    stops_early = preset.watches_loss or early_stopping
    patience = settle("n_iter_no_change", patience if stops_early else None)
    is_free = asked["extrapolation"] == "free"
    training = Options(
        shapes=shapes,
        exact_width=asked["width"] != "auto",
        max_params=asked["max_params"],
        start=preset.start,
        warns_at_max_iter=preset.watches_loss
        and not problem.streaming
        and asked["max_iter"] != "auto",
        effort=asked["effort"],
        max_iter=settle("max_iter", max_iter),
        alpha=settle("alpha", preset.weight_decay if solver.has_learning_rate else 0.0),
        tol=settle("tol", solver.default_tol),
        n_iter_no_change=None if problem.streaming else patience,
        early_stopping=early_stopping,
        forecasts=is_free,
        batch_size=batch_size,
        learning_rate_init=rate,
        final_rate_share=None if problem.streaming or has_scheduler else preset.final_rate_share,
        averaging=0.0 if problem.streaming else preset.averaging,
        beta2=preset.beta2,
        standardize=standardize,
        may_overshoot=solver.has_learning_rate and (standardize or rate > preset.learning_rate),
        callbacks=callbacks,
        verbose=int(asked["verbose"]),
    )
    dtype = settle("dtype", solver.default_dtype or preset.dtype)
    device = choose_device(asked["device"], solver.step_work(training, problem.n_rows), dtype)
    if problem.has_derivatives:
        _check_derivatives(solver, shapes, resolved)
    for shape in [] if fitted_shape and solver.grows else shapes:
        check_size(shape, solver, name, dtype, device)
    is_robust = standardize and preset.scaling == "robust"
    return Settings(
        scaling=Scaling(
            "robust" if is_robust else "standard" if standardize else "none",
            # An embedding clips for itself.
            (6.0 if shapes[0].embedded else 2.5) if is_robust and not is_free else math.inf,
            bounded=not is_free,
            logarithmic=settle("target_transform", transform) == "log",
        ),
        caps_outliers=preset.scaling == "robust",
        held_out_fraction=fraction if early_stopping or is_watched else 0.0,
        team=math.gcd(shapes[0].n_members, team_size(problem)),
        reclaims_validation=solver.grows and asked["early_stopping"] == "auto",
        loss=LOSSES[preset.loss],
        solver=solver,
        training=training,
        device=device,
        dtype=getattr(torch, dtype),
        asked_architecture=copy.deepcopy({name: asked[name] for name in ARCHITECTURE}),
        resolved=resolved | {"device": device, "verbose": training.verbose},
    )


def _refuse_early(asked: dict[str, Any], preset: str, problem: Problem) -> None:
    """Raise now, before time goes into the probe, if no outcome of it could work."""
    try:
        resolve_settings(asked, "function", problem)
    except ValueError:
        resolve_settings(asked, "table" if preset == "auto" else preset, problem)


def _forecasts_waves(asked: dict[str, Any]) -> bool:
    neuron = asked["neuron"]
    is_wave = neuron == "trigonometric" or isinstance(neuron, Trigonometric)
    return is_wave and asked["extrapolation"] == "free"


def _check_derivatives(solver: type[Solver], shapes: list[Architecture], resolved: dict) -> None:
    if not solver.takes_derivatives:
        raise ValueError(
            f"y_gradient can't be used with preset={resolved['preset']!r} and "
            f"solver={resolved['solver']!r}. Use preset='function' and solver='auto'."
        )
    if (
        FeatureSearch.shape_among(shapes) is None
        or resolved["dtype"] != "float64"
        or resolved["alpha"]
    ):
        raise ValueError(
            "y_gradient needs depth=2, n_estimators=1, embedding=None, alpha=0 and "
            "dtype='float64'. Leave those at 'auto'."
        )


def _default_solver(asked: dict[str, Any], preset: Preset, problem: Problem) -> str:
    wants_adam = asked["batch_size"] not in ("auto", None) or asked["learning_rate_init"] != "auto"
    lacks_batches = not SOLVERS[preset.solver].takes_batches
    return "adam" if problem.streaming or (wants_adam and lacks_batches) else preset.solver


def _shapes(
    asked: dict, preset: Preset, solver: type[Solver], problem: Problem
) -> list[Architecture]:
    if preset.start == "placed":
        # One full Q must leave rows enough for the other neurons.
        most = max(2, math.sqrt(problem.n_rows / 10))
        preset = replace(preset, full_rank_inputs=min(preset.full_rank_inputs, most))
    if not solver.affords_extras:
        preset = replace(preset, n_estimators=1, embedding=None)
    # Copied, so that a later change to the user's neuron object can't reach the fitted model.
    return copy.deepcopy(choose_shapes(asked, preset, problem, solver.grows))
