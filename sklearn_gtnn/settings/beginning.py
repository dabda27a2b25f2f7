"""Settings for a new model, whose preset and transform the data may decide."""

from typing import Any

from sklearn_gtnn.nn.neurons import Trigonometric
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import Scaling, flagged_columns
from sklearn_gtnn.settings.probe import Findings, probe
from sklearn_gtnn.settings.resolve import Settings, resolve_settings
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training.pace import Clock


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
        given = Scaling("none", logarithmic=asked["target_transform"] == "log")
        findings = probe(given.transformed(samples), encoder.schema.is_numeric, clock.part(0.25))
    if preset == "auto":
        preset = "function" if findings.is_function else "table"
    return resolve_settings(
        asked, preset, problem, transform="log" if may_log and findings.takes_logarithm else None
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
