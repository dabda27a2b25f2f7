"""What each level of a category, or each day of a calendar, adds to the target.

Each effect becomes a feature. For a category it is the level's mean target, shrunk towards the
overall mean. Calendar effects are estimated jointly with all other columns, because the trend and
the weekday would otherwise hide a holiday's few rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sklearn_gtnn.preprocessing import additive, calendar
from sklearn_gtnn.preprocessing.additive import Factor
from sklearn_gtnn.preprocessing.category_tables import level_counts
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.schema import Schema

_N_FOLDS = 8
#: A column gets effects if this share of the rows have a level that recurs but has no indicator.
RECURRING_SHARE = 0.05
_SIGNIFICANCE = 1e-3
# About 270 years, in days.
_MOST_LEVELS = 100_000


@dataclass(frozen=True)
class Effect:
    column: int
    #: A key of `calendar.PARTS`, or None for a category.
    part: str | None
    #: The level in the table's first row.
    first: int
    #: (levels + 1, outputs). The last row is for an unknown level.
    table: np.ndarray

    def levels(self, x: Any) -> Any:
        """Each row's index into the table, as a float. `x` is an array or a tensor of cells."""
        cells = x[:, self.column]
        return cells if self.part is None else calendar.PARTS[self.part](cells) - self.first

    def factor(self, x: np.ndarray) -> Factor:
        return Factor.of(self.levels(x), len(self.table) - 1)


def fit_effects(schema: Schema, samples: Samples, categories: list[int]) -> list[Effect]:
    """The effects of these category columns, and then the significant ones of each date's parts."""
    dates, effects = schema.columns("date"), []
    if not categories and not dates:
        return []
    targets, weight = additive.standardized_targets(samples), additive.observations(samples)
    for column in categories:
        factor = _whole_category(samples.x[:, column])
        effects.append(Effect(column, None, 0, additive.backfit([factor], targets, weight)[0][0]))
    if parts := [effect for column in dates for effect in _calendar(column, samples)]:
        factors = [replace(part.factor(samples.x), significance=_SIGNIFICANCE) for part in parts]
        tables = additive.backfit(_all_columns(schema, samples) + factors, targets, weight)[0]
        pairs = zip(parts, tables[-len(parts) :], strict=True)
        effects += [replace(part, table=table) for part, table in pairs if table.any()]
    return effects


def held_out_effects(
    schema: Schema, samples: Samples, effects: list[Effect], folds: np.ndarray
) -> list[np.ndarray]:
    """Each effect's value for each row, estimated from the other folds."""
    targets, weight = additive.standardized_targets(samples), additive.observations(samples)
    values = []
    for effect in (effect for effect in effects if effect.part is None):
        values += _held_out([effect.factor(samples.x)], targets, weight, folds)
    if factors := [effect.factor(samples.x) for effect in effects if effect.part]:
        others = _all_columns(schema, samples)
        tables = additive.backfit(others + factors, targets, weight)[0]
        explained = sum(table[other.codes] for other, table in zip(others, tables, strict=False))
        values += _held_out(factors, targets - explained, weight, folds)
    return values


def _held_out(
    factors: list[Factor], targets: np.ndarray, weight: np.ndarray, folds: np.ndarray
) -> list[np.ndarray]:
    values = [np.zeros_like(targets) for _ in factors]
    for is_held in (folds == fold for fold in np.unique(folds)):
        tables = additive.backfit(factors, targets, weight * ~is_held)[0]
        for value, factor, table in zip(values, factors, tables, strict=True):
            value[is_held] = table[factor.codes[is_held]]
    return values


def draw_folds(samples: Samples, rng: np.random.Generator) -> np.ndarray:
    """A fold for each row. A group shares one."""
    codes, groups = pd.factorize(samples.groups)
    return rng.permutation(len(groups))[codes] % _N_FOLDS


def _calendar(column: int, samples: Samples) -> list[Effect]:
    """The parts whose levels recur, with empty tables."""
    effects, is_known = [], ~np.isnan(samples.x[:, column])
    dated = samples.take(is_known)
    seconds = dated.x[:, column]
    has_hours = len(np.unique(calendar.PARTS["hour"](seconds))) > 1
    for part, levels_of in calendar.PARTS.items() if len(seconds) else ():
        levels = levels_of(seconds).astype(np.int64)
        first, n_levels = int(levels.min()), int(np.ptp(levels)) + 1
        if not 1 < n_levels < _MOST_LEVELS or ("hour" in part and not has_hours):
            continue
        counts = level_counts(levels - first, dated)
        # Within one year, the day of the year is only another name for the day.
        is_repeated = np.ptp(seconds) >= calendar.SPANS[part]
        if is_repeated and counts[counts > 1].sum() > RECURRING_SHARE * counts.sum():
            table = np.empty((n_levels + 1, 0))
            effects.append(Effect(column, part, first, table))
    return effects


def _all_columns(schema: Schema, samples: Samples) -> list[Factor]:
    """A factor for each column. A date gets finer bins, to follow its trend."""
    factors = []
    for reader, cells in zip(schema.readers, samples.x.T, strict=True):
        if reader.kind == "category":
            factors.append(replace(_whole_category(cells), significance=_SIGNIFICANCE))
        else:
            n_bins = round(len(cells) ** (1 / 2 if reader.kind == "date" else 1 / 3))
            factors.append(Factor.binned(cells, n_bins, _SIGNIFICANCE))
    return factors


def _whole_category(codes: np.ndarray) -> Factor:
    return Factor.of(codes, int(np.nan_to_num(codes).max()) + 1)
