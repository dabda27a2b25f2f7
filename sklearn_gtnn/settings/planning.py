"""What a fit trains: the settings, and the data as its network will see it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.encoding import Encoder, encode_again, with_tails
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import with_knees
from sklearn_gtnn.preprocessing.tails import tailed_features
from sklearn_gtnn.settings.continuing import continued_settings, has_grown
from sklearn_gtnn.settings.resolve import Settings, resolve_settings
from sklearn_gtnn.settings.sizing import Problem


@dataclass(frozen=True)
class Plan:
    settings: Settings
    preprocessor: Preprocessor
    samples: Samples
    #: The network to go on from, if any.
    start: Network | None = None


def new_plan(
    asked: dict[str, Any],
    preset: str,
    transform: str | None,
    encoder: Encoder,
    samples: Samples,
    streaming: bool,
    knees: torch.Tensor | None = None,
) -> Plan:
    def resolve(encoder: Encoder, samples: Samples) -> Settings:
        problem = Problem.of(samples, encoder, streaming)
        return resolve_settings(asked, preset, problem, transform=transform)

    settings = resolve(encoder, samples)
    # A known derivative belongs to one feature, and can't be shared between two.
    if settings.scaling.statistics != "none" and samples.gradient is None:
        levels_off = settings.scaling.input_limit < np.inf
        if tailed := tailed_features(with_knees(samples, knees), levels_off):
            wider = with_tails(encoder, samples, tailed)
            with suppress(ValueError):  # if `max_params` has no room for them
                settings, (encoder, samples) = resolve(*wider), wider
    samples = settings.scaling.targets(samples)
    knees = None if knees is None else torch.cat([knees, knees[encoder.tailed]])
    return Plan(settings, Preprocessor.fitted(encoder, samples, settings.scaling, knees), samples)


def continued_plan(
    asked: dict[str, Any], earlier: Model, data: Data, streaming: bool, rng: np.random.Generator
) -> Plan:
    encoder, samples = encode_again(earlier.preprocessor.encoder, data, rng)
    settings, start = continued_settings(asked, earlier, samples, streaming)
    is_update = len(samples) > earlier.record.n_fitted and not has_grown(earlier.record, data)
    settings = replace(settings, training=replace(settings.training, is_update=is_update))
    samples = settings.scaling.targets(samples)
    preprocessor = earlier.preprocessor.widened(encoder, samples, settings.scaling)
    return Plan(settings, preprocessor, samples, start)
