"""Categories and dates as numeric features.

scikit-learn's encoders take no sample weights, on which every statistic here must rest.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sklearn_gtnn.preprocessing import category_tables as tables
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.readers import Levels
from sklearn_gtnn.preprocessing.samples import Samples, SeenRows, merge_rows
from sklearn_gtnn.preprocessing.schema import Schema

_DAY = 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)
# Means are of use if this share of the rows have a level without an indicator that recurs.
_RECURRING_SHARE = 0.05


@dataclass(frozen=True)
class Encoder:
    """Features in this order: numbers and dates, calendar cycles, target means, indicators.

    `means` and `indicators` map a column to a table with one row per level and a last row for
    unknown levels. `cycles` lists the (column, period) pairs that become a sine and a cosine.
    `spans` holds each date column's middle and half range: seconds are no unit of the user's.
    """

    schema: Schema
    spans: dict[int, tuple[float, float]]
    cycles: list[tuple[int, float]]
    means: dict[int, np.ndarray]
    indicators: dict[int, np.ndarray]
    #: The number and date columns that had gaps in training.
    gapped: list[int]

    @property
    def n_indicators(self) -> int:
        return sum(table.shape[1] for table in self.indicators.values())

    @cached_property
    def sources(self) -> np.ndarray:
        """The column that each feature comes from."""
        by_level = [*self.means.items(), *self.indicators.items()]
        return np.array(
            self.schema.columns("number", "date")
            + [column for column, _ in self.cycles for _ in range(2)]
            + [column for column, table in by_level for _ in table.T]
        )

    def transform(self, x: np.ndarray, means: dict[int, np.ndarray] | None = None) -> np.ndarray:
        if self.schema.is_numeric:
            return x
        codes = {column: tables.codes_of(x, column) for column in self.indicators}
        means = means or {column: table[codes[column]] for column, table in self.means.items()}
        angles = [2 * np.pi * (x[:, column] % period) / period for column, period in self.cycles]
        numeric = self.schema.columns("number", "date")
        spans = np.reshape([self.spans.get(column, (0, 1)) for column in numeric], (-1, 2))
        return np.column_stack(
            [
                (x[:, numeric] - spans[:, 0]) / spans[:, 1],
                *(wave(angle) for angle in angles for wave in (np.sin, np.cos)),
                *means.values(),
                *(table[codes[column]] for column, table in self.indicators.items()),
            ]
        )


def fit_encoder(data: Data, rng: np.random.Generator) -> tuple[Encoder, Samples]:
    """The encoder, and the data as it encodes it for training."""
    schema = Schema.of(data.table)
    samples, readers = _merged(schema, data), list(schema.readers)
    dates = {column: samples.x[:, column] for column in schema.columns("date")}
    cycles = [(c, period) for c in dates for period in _PERIODS if _recurs(dates[c], period)]
    means, indicators = {}, {}
    for column in schema.columns("category"):
        codes, reader = tables.codes_of(samples.x, column), readers[column]
        assert isinstance(reader, Levels)
        indicators[column] = table = tables.indicator_table(codes, samples)
        counts, is_rare = tables.level_counts(codes, samples), ~table[:-1].any(axis=1)
        if counts[is_rare & (counts > 1)].sum() > _RECURRING_SHARE * counts.sum():
            targets = tables.standardized_targets(samples)
            means[column] = tables.mean_table(codes, len(counts), targets, samples)
        elif counts[is_rare].sum() > counts.sum() / 2:
            # As in a column of ids. A new level is one more rare one, and none need be kept.
            kept = np.flatnonzero(~is_rare)
            indicators[column] = table[[*kept, is_rare.argmax()]]
            readers[column] = replace(
                reader, levels=[reader.levels[i] for i in kept], expects_new=True
            )
    gapped = np.flatnonzero(np.isnan(samples.x).any(axis=0)).tolist()
    spans = {column: _span(seconds) for column, seconds in dates.items()}
    if readers != schema.readers:
        schema = replace(schema, readers=readers)
        samples = _merged(schema, data)
    encoder = Encoder(schema, spans, cycles, means, indicators, gapped)
    return encoder, _cross_fitted(encoder, samples, rng)


def encode(encoder: Encoder, data: Data) -> Samples:
    """Rows that had no part in the encoder."""
    samples = _merged(encoder.schema, data)
    return replace(samples, x=encoder.transform(samples.x))


def encode_again(
    encoder: Encoder, data: Data, seen: SeenRows, rng: np.random.Generator
) -> tuple[Encoder, Samples]:
    """For training on, with rows that may be those from which the target means came."""
    encoder = replace(encoder, schema=encoder.schema.completed(data.table))
    samples = _merged(encoder.schema, data)
    if seen.includes(samples).mean() > 0.5:
        return encoder, _cross_fitted(encoder, samples, rng)
    return encoder, replace(samples, x=encoder.transform(samples.x))


def _merged(schema: Schema, data: Data) -> Samples:
    values = schema.read(data.table)
    if (gradient := data.gradient) is not None:
        if not np.isnan(gradient[..., schema.columns("category", "date")]).all():
            raise ValueError("y_gradient must be NaN in the columns that hold categories or dates.")
        gradient = np.where(np.isnan(values)[:, None], np.nan, gradient)
        gradient = gradient[..., schema.columns("number", "date")]
    return merge_rows(
        values, data.y, data.weight, data.groups, schema.columns("category"), gradient
    )


def _cross_fitted(encoder: Encoder, samples: Samples, rng: np.random.Generator) -> Samples:
    """Encoded, with each row's target means taken from other rows."""
    means = {}
    if encoder.means:
        samples, folds = tables.in_folds(samples, rng)
    for column, table in encoder.means.items():
        codes = tables.codes_of(samples.x, column)
        held_out = tables.held_out_means(codes, len(table) - 1, samples, folds)
        # A model of format 1 has a mean for each of however many outputs.
        means[column] = held_out if held_out.shape[1] == table.shape[1] else table[codes]
    return replace(samples, x=encoder.transform(samples.x, means))


def _span(seconds: np.ndarray) -> tuple[float, float]:
    first, last = np.nan_to_num([np.fmin.reduce(seconds), np.fmax.reduce(seconds)]).tolist()
    return (first + last) / 2, max((last - first) / 2, 1)


def _recurs(seconds: np.ndarray, period: float) -> bool:
    """Whether the dates span the period twice over, and fall in different parts of it."""
    seconds = seconds[~np.isnan(seconds)]
    return (
        len(seconds) > 0 and np.ptp(seconds) >= 2 * period and np.ptp(seconds % period) > period / 8
    )
