"""Settling, from all of a column's cells, how it is to be read."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sklearn_gtnn.preprocessing import spellings
from sklearn_gtnn.preprocessing.cells import Cells, distinct_text
from sklearn_gtnn.preprocessing.messages import warn
from sklearn_gtnn.preprocessing.readers import (
    Dates,
    Levels,
    Numbers,
    Reader,
    day_order,
    labels_of,
    spell,
)

#: A category of up to this many levels gets an indicator for each, and so loses nothing.
FEW_LEVELS = 24
# Distinct readable cells for each stray one. "1", "2", "3" and "4+" are levels.
_READABLE_PER_STRAY = 10
_WAY_OUT = "Convert it with pd.to_numeric or pd.to_datetime, or give it a categorical type."


def choose_reader(column: pd.Series) -> Reader:
    if str(column.dtype).startswith(("category", "dictionary")):
        return _levels(column, declared=True)
    cells = Cells.of(column)
    if cells.unit in ("numbers", "durations"):
        return Numbers(unit=cells.unit.replace("numbers", ""))
    if cells.unit in ("dates", "zoned dates"):
        return Dates(units=[cells.unit])
    if cells.unit == "nothing" or (cells.text == "").all():
        return Reader()
    text = cells.text[~spellings.is_gap(cells.text)].drop_duplicates()
    if _mostly(text.str.contains(r"\d").to_numpy(bool)):
        for attempt in (_as_numbers, _as_dates):
            reader, is_read, doubt = attempt(text)
            if _mostly(is_read):
                _report(cells.name, reader, doubt, text[~is_read])
                return replace(reader, gaps=sorted(text[~is_read]))
    if len(text) > FEW_LEVELS and spellings.resembles_measures(text):
        warn(
            cells.name,
            f"looks like numbers or dates, such as {text.iloc[0]!r}, but can't be read as either, "
            f"so it is taken for a category. {_WAY_OUT}",
        )
    return _levels(column, declared=False)


def _mostly(is_read: np.ndarray) -> bool:
    return bool(is_read.any() and is_read.sum() >= _READABLE_PER_STRAY * (~is_read).sum())


def _levels(column: pd.Series, declared: bool) -> Levels:
    labels = set(labels_of(column, declared)[1])
    return Levels(
        levels=sorted(labels, key=lambda t: (spellings.fold(t), t)),
        declared=declared,
        variants=sorted({*distinct_text(column, spell)[1]} - labels),
    )


def _as_numbers(text: pd.Series) -> tuple[Numbers | Dates, np.ndarray, str]:
    """The reader, the cells that it reads, and any doubt."""
    unit = spellings.commonest_unit(text)
    point, comma = (spellings.to_numbers(text, mark, unit) for mark in ".,")
    if (~np.isnan(comma)).sum() > (~np.isnan(point)).sum():
        return Numbers(unit=unit, decimal=","), ~np.isnan(comma), ""
    is_read, doubt = ~np.isnan(point), ""
    # A column in which every number has three decimals is ordinary.
    is_open = (np.isnan(comma) != is_read).all() and not text[is_read].str.contains(r"\.").all()
    if is_open and (differs := is_read & (point != comma)).any():
        doubt = (
            f"holds numbers such as {text[differs].iloc[0]!r}, whose mark may set off thousands or "
            f"decimals. That one is read as {point[differs][0]:g}."
        )
    return Numbers(unit=unit, decimal="."), is_read, doubt


def _as_dates(text: pd.Series) -> tuple[Numbers | Dates, np.ndarray, str]:
    day_first, doubt = day_order(text)
    is_read = ~np.isnan(spellings.to_seconds(text, bool(day_first)))
    units = sorted(spellings.date_units(text[is_read]))
    if doubt:
        doubt += f" They are read with the {'day' if day_first else 'month'} first."
    elif len(units) > 1:
        doubt = f"mixes {' and '.join(units)}. Those without a zone are read as UTC."
    return Dates(units=units, day_first=day_first), is_read, doubt


def _report(name: object, reader: Reader, doubt: str, strays: pd.Series) -> None:
    if doubt:
        warn(name, f"{doubt} {_WAY_OUT}")
    # A word marks a gap, but a cell with digits had a value, which is now lost.
    if len(lost := strays[strays.str.contains(r"\d")]):
        warn(
            name,
            f"holds {reader.kind}s, and cells such as {lost.iloc[0]!r} that can't be read and "
            f"count as gaps. {_WAY_OUT}",
        )
