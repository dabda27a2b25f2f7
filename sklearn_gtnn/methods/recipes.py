"""The ways in which the user's settings allow the data to be fitted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from sklearn_gtnn.methods.input_knees import choose_knees
from sklearn_gtnn.methods.random_features.fitting import SCALE_ROWS
from sklearn_gtnn.methods.random_features.sizes import suits_random_features
from sklearn_gtnn.nn.links import LINKS
from sklearn_gtnn.nn.neurons import Trigonometric
from sklearn_gtnn.preprocessing.encoding import Encoder, screened
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.screening import screening_seconds
from sklearn_gtnn.preprocessing.target_scaling import suits_asinh
from sklearn_gtnn.settings.planning import Plan, new_plan
from sklearn_gtnn.settings.presets import PRESETS
from sklearn_gtnn.settings.resolve import default_solver, resolve_settings
from sklearn_gtnn.settings.sizing import FEWEST_TO_SPLIT, Problem
from sklearn_gtnn.training.losses import LOSSES, SquaredError, trained_loss
from sklearn_gtnn.training.pace import Clock

# With more inputs, the first steps of "function" cost more than a whole fit by "table".
_MOST_INPUTS = 100
# Growth holds out a tenth of the rows. If that is one or two, some round matches them by chance.
_FEWEST_FOR_GROWTH = 30


@dataclass(frozen=True, eq=False)
class Recipe:
    """The values that the data decides, and the data as it is encoded for them."""

    preset: str
    solver: str
    transform: str | None
    encoder: Encoder
    samples: Samples
    #: A budget for this recipe alone.
    max_params: int | None = None
    #: Of the features that are fitted on a logarithmic scale, if any are.
    knees: Tensor | None = None

    def plan(self, asked: dict[str, Any], streaming: bool = False) -> Plan:
        asked = asked | {
            "solver": self.solver,
            "max_params": self.max_params or asked["max_params"],
        }
        return new_plan(
            asked, self.preset, self.transform, self.encoder, self.samples, streaming, self.knees
        )


def stream_recipe(asked: dict[str, Any], encoder: Encoder, samples: Samples) -> Recipe:
    """A stream holds no rows out, and so compares nothing."""
    preset = "table" if asked["preset"] == "auto" else asked["preset"]
    has_stand_ins = LOSSES[asked["loss"]].stand_ins  # whose gain takes solvers that can't stream
    transform = None if has_stand_ins else _transforms(asked, preset, samples, samples.y)[0]
    return Recipe(preset, asked["solver"], transform, encoder, samples)


def recipes(
    asked: dict[str, Any], encoder: Encoder, samples: Samples, extremes: np.ndarray, clock: Clock
) -> list[Recipe]:
    """Those that can run, cheapest first. If none can, the first one's error is raised.

    `extremes` are the least and the greatest target, which rule out some transforms.
    """
    found, errors, problem = [], [], Problem.of(samples, encoder, streaming=False)
    for preset in _presets(asked, problem, samples):
        for recipe in _of_preset(asked, preset, encoder, samples, extremes, clock):
            size = Problem.of(recipe.samples, recipe.encoder, streaming=False)
            own = asked | {"solver": recipe.solver}
            try:
                options = resolve_settings(own, preset, size, transform=recipe.transform).training
            except ValueError as error:
                errors += [error] * (recipe.solver == asked["solver"])
                continue
            if recipe.solver == asked["solver"] or suits_random_features(options, len(samples)):
                found.append(recipe)
    if not found:
        raise errors[0]
    # On few rows, only leave-one-out can judge a fit. But only growth can forecast.
    if asked["extrapolation"] == "free" or all(each.solver != "random_features" for each in found):
        return found
    return [recipe for recipe in found if len(samples) >= _fewest_to_judge(recipe)]


def _fewest_to_judge(recipe: Recipe) -> int:
    if recipe.solver == "random_features":
        return 0
    if recipe.samples.variance is not None:  # which the others only know as weights
        return SCALE_ROWS + 1
    return FEWEST_TO_SPLIT if recipe.preset == "table" else _FEWEST_FOR_GROWTH


def _presets(asked: dict[str, Any], problem: Problem, samples: Samples) -> list[str]:
    if asked["preset"] != "auto":
        return [asked["preset"]]
    # Random features and growth need the squared error, and have no neighbours.
    loss = trained_loss(asked, _transforms(asked, "function", samples, samples.y)[0])
    if not isinstance(loss, SquaredError) or asked["n_neighbors"] not in ("auto", 0):
        return ["table"]
    # Only "function" learns from derivatives, and finds waves that carry on.
    has_waves = asked["neuron"] == "trigonometric" or isinstance(asked["neuron"], Trigonometric)
    forecasts = has_waves and asked["extrapolation"] == "free"
    if problem.has_derivatives or forecasts or asked["solver"] == "random_features":
        return ["function"]
    return ["table", "function"] if problem.n_inputs <= _MOST_INPUTS else ["table"]


def _of_preset(
    asked: dict[str, Any],
    preset: str,
    encoder: Encoder,
    samples: Samples,
    extremes: np.ndarray,
    clock: Clock,
) -> list[Recipe]:
    solvers, problem = [asked["solver"]], Problem.of(samples, encoder, streaming=False)
    transforms = _transforms(asked, preset, samples, extremes)
    usual = default_solver(asked, PRESETS[preset], problem, transforms[0])
    if asked["solver"] == "auto" and usual == "lm" and not problem.has_derivatives:
        solvers.insert(0, "random_features")
    knees = {t: _knees(asked, preset, t, encoder, samples) for t in transforms}
    found = [
        Recipe(preset, s, t, encoder, samples, knees=knees[t]) for s in solvers for t in transforms
    ]
    has_time = screening_seconds(*samples.x.shape) < clock.left
    if PRESETS[preset].screens and has_time and samples.n_groups > 1:
        narrow, rest = screened(encoder, samples)
        if narrow.ignored:
            found.insert(0, replace(found[0], encoder=narrow, samples=rest))
    return found


def _knees(
    asked: dict[str, Any], preset: str, transform: str | None, encoder: Encoder, samples: Samples
) -> Tensor | None:
    """For each transform apart: a power law needs the inputs' logarithms only with the target's."""
    if preset != "function" or asked["standardize"] is False:
        return None
    transform = transform if asked["target_transform"] == "auto" else asked["target_transform"]
    link = LINKS[transform] if transform else LOSSES[asked["loss"]].link
    return choose_knees(encoder, samples, link)


def _transforms(
    asked: dict[str, Any], preset: str, samples: Samples, extremes: np.ndarray
) -> list[str | None]:
    """What target_transform="auto" may mean, with the plain scale first."""
    loss, names = LOSSES[asked["loss"]], list[str | None]([None])
    if asked["target_transform"] != "auto":
        return names
    if preset == "function" and loss is SquaredError:
        names.append("log")
    elif preset == "function" and loss.may_be_exact(samples.y):
        names = list(loss.stand_ins)
    if asked["standardize"] is False or asked["extrapolation"] == "free":
        return names[:1]
    if preset == "table" and not loss.estimates_mean:
        return ["asinh" if suits_asinh(samples) else None]
    return [name for name in names if name is None or LINKS[name].takes(extremes)]
