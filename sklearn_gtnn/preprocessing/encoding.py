"""Categories and dates as numeric features.

scikit-learn's encoders take no sample weights, on which every statistic here must rest.
"""

from dataclasses import dataclass, replace

import numpy as np

from sklearn_gtnn.preprocessing.columns import Schema, infer_schema, read_table
from sklearn_gtnn.preprocessing.samples import Data, Samples, merge_rows
from sklearn_gtnn.preprocessing.scaling import moments

_MAX_INDICATORS = 24
_N_FOLDS = 8
_DAY = 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)


@dataclass(frozen=True)
class Encoder:
    """Features in this order: numbers and dates, calendar cycles, target means, indicators.

    `means` and `indicators` map a column to a table with one row per level and a last row for
    unseen levels. `cycles` lists the (column, period) pairs that become a sine and a cosine.
    `spans` holds each date column's middle and half range: seconds are no unit of the user's.
    """

    schema: Schema
    spans: dict[int, tuple[float, float]]
    cycles: list[tuple[int, float]]
    means: dict[int, np.ndarray]
    indicators: dict[int, np.ndarray]

    @property
    def numeric_columns(self) -> list[int]:
        return [i for i in range(len(self.schema.kinds)) if i not in self.schema.levels]

    @property
    def n_indicators(self) -> int:
        return sum(table.shape[1] for table in self.indicators.values())

    def transform(self, x: np.ndarray, means: dict[int, np.ndarray] | None = None) -> np.ndarray:
        if self.schema.is_numeric:
            return x
        codes = {column: x[:, column].astype(int) for column in self.schema.levels}
        means = means or {column: table[codes[column]] for column, table in self.means.items()}
        angles = [2 * np.pi * (x[:, column] % period) / period for column, period in self.cycles]
        spans = np.reshape(
            [self.spans.get(column, (0, 1)) for column in self.numeric_columns], (-1, 2)
        )
        return np.column_stack(
            [
                (x[:, self.numeric_columns] - spans[:, 0]) / spans[:, 1],
                *(wave(angle) for angle in angles for wave in (np.sin, np.cos)),
                *means.values(),
                *(table[codes[column]] for column, table in self.indicators.items()),
            ]
        )


def encode(encoder: Encoder, data: Data) -> Samples:
    samples = merge_rows(read_table(data.table, encoder.schema), data.y, data.weight)
    return replace(samples, x=encoder.transform(samples.x))


def fit_encoder(data: Data, rng: np.random.Generator) -> tuple[Encoder, Samples]:
    """The encoder, and the samples encoded with target means from other rows than their own."""
    schema = infer_schema(data.table)
    samples = merge_rows(read_table(data.table, schema), data.y, data.weight)
    dates = [column for column, kind in enumerate(schema.kinds) if kind == "date"]
    cycles = [(c, period) for c in dates for period in _PERIODS if _recurs(samples.x[:, c], period)]
    means, held_out_means, indicators = {}, {}, {}
    for column, levels in schema.levels.items():
        codes = samples.x[:, column].astype(int)
        indicators[column] = _indicator_table(codes, len(levels), samples)
        counts = np.bincount(codes, samples.count)
        if (counts > 1).sum() > indicators[column].shape[1] and (
            counts > 0
        ).sum() > _MAX_INDICATORS:
            means[column] = _mean_table(codes, len(levels), samples)
            held_out_means[column] = _held_out_means(codes, len(levels), samples, rng)
    encoder = Encoder(schema, {c: _span(samples.x[:, c]) for c in dates}, cycles, means, indicators)
    encoded = replace(samples, x=encoder.transform(samples.x, held_out_means))
    return _without_idle_levels(encoder), encoded


def _without_idle_levels(encoder: Encoder) -> Encoder:
    """Forget the levels that are encoded like an unseen one, such as all those of an id column."""
    levels, indicators = dict(encoder.schema.levels), dict(encoder.indicators)
    for column in levels.keys() - encoder.means.keys():
        table = indicators[column]
        kept = np.flatnonzero((table != table[-1]).any(axis=1))
        levels[column], indicators[column] = [levels[column][i] for i in kept], table[[*kept, -1]]
    return replace(encoder, schema=replace(encoder.schema, levels=levels), indicators=indicators)


def _span(seconds: np.ndarray) -> tuple[float, float]:
    first, last = np.nan_to_num([np.fmin.reduce(seconds), np.fmax.reduce(seconds)]).tolist()
    return (first + last) / 2, max((last - first) / 2, 1)


def _recurs(seconds: np.ndarray, period: float) -> bool:
    """Whether the dates span the period twice over, and fall in different parts of it."""
    seconds = seconds[~np.isnan(seconds)]
    return (
        len(seconds) > 0 and np.ptp(seconds) >= 2 * period and np.ptp(seconds % period) > period / 8
    )


def _indicator_table(codes: np.ndarray, n_levels: int, samples: Samples) -> np.ndarray:
    """One 0/1 for each common level. An unseen level is the average of the rare, or of all."""
    counts = np.bincount(codes, samples.count, n_levels)
    n_seen = int((counts > 0).sum())
    enough = 1 if n_seen <= _MAX_INDICATORS else max(2, counts.sum() / 200)
    common = np.argsort(-counts, kind="stable")[
        : np.clip((counts >= enough).sum(), 1, _MAX_INDICATORS)
    ]
    table = np.zeros((n_levels + 1, len(common)))
    table[common, np.arange(len(common))] = counts[common] >= enough
    if len(common) == n_seen:
        table[np.r_[counts == 0, True]] = np.average(table[codes], axis=0, weights=samples.weight)
    return table


def _mean_table(codes: np.ndarray, n_levels: int, samples: Samples) -> np.ndarray:
    """Each level's mean standardised target, shrunk by its number of observations."""
    weight = samples.weight * samples.count.sum() / samples.weight.sum()
    mean, spread = moments(samples.y, weight)
    deviations = (samples.y - mean) / np.where(spread > 0, spread, 1)
    totals = np.column_stack([np.bincount(codes, weight * d, n_levels + 1) for d in deviations.T])
    return totals / (np.bincount(codes, weight, n_levels + 1)[:, None] + 3)


def _held_out_means(
    codes: np.ndarray, n_levels: int, samples: Samples, rng: np.random.Generator
) -> np.ndarray:
    folds = rng.permutation(len(codes)) % _N_FOLDS
    means = np.empty_like(samples.y)
    for fold in range(_N_FOLDS):
        others = folds != fold
        means[~others] = _mean_table(codes[others], n_levels, samples.take(others))[codes[~others]]
    return means
