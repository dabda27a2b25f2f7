"""A new model's preset and transform, which the data may decide."""

from dataclasses import replace
from typing import Any

from sklearn_gtnn.methods.probe import Findings, probe
from sklearn_gtnn.nn.links import Log
from sklearn_gtnn.nn.neurons import Trigonometric
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.target_scaling import suits_asinh
from sklearn_gtnn.settings.resolve import resolve_settings
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training.losses import LOSSES
from sklearn_gtnn.training.pace import Clock


def choose_recipe(
    asked: dict[str, Any],
    encoder: Encoder,
    samples: Samples,
    clock: Clock,
    streaming: bool,
    is_positive: bool,
) -> tuple[str, str | None]:
    """The preset and the transform. `is_positive` says that all targets are."""
    problem = Problem.of(samples, encoder, streaming)
    preset, findings = asked["preset"], Findings()
    if asked["loss"] != "squared_error":  # which is chosen for the data's noise
        preset = "table" if preset == "auto" else preset
        may_compress = not LOSSES[asked["loss"]].estimates_mean and preset == "table"
        may_compress = may_compress and _may_transform(asked) and suits_asinh(samples)
        return preset, "asinh" if may_compress else None
    # Only "function" learns from derivatives, and finds waves that carry on.
    if preset == "auto" and not streaming and (problem.has_derivatives or _forecasts_waves(asked)):
        preset = "function"
    may_log = _may_transform(asked) and is_positive
    if not streaming and (preset == "auto" or (preset == "function" and may_log)):
        _refuse_early(asked, preset, problem)
        is_log = asked["target_transform"] == "log"
        given = replace(samples, y=Log().of_array(samples.y)) if is_log else samples
        findings = probe(given, encoder.schema.is_numeric, clock.part(0.25))
    if preset == "auto":
        preset = "function" if findings.is_function else "table"
    return preset, "log" if may_log and findings.takes_logarithm else None


def _may_transform(asked: dict[str, Any]) -> bool:
    is_open = asked["target_transform"] == "auto" and asked["standardize"] is not False
    return is_open and asked["extrapolation"] == "bounded"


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
