"""A column's cells: as numbers where its type says what they are, and otherwise as text."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from sklearn_gtnn.preprocessing.spellings import fold, seconds_of

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


@dataclass(frozen=True)
class Cells:
    """Either `values`, or the distinct folded `text` with each row's index into it."""

    name: Any
    #: "numbers", "durations", "dates", "zoned dates", "text", or "nothing" if all are missing.
    unit: str
    #: Dates and durations are in seconds. For text, these are the indices.
    values: np.ndarray
    text: pd.Series

    @classmethod
    def of(cls, column: pd.Series) -> "Cells":
        if column.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        if typed := _typed_values(column):
            return cls(column.name, *typed, pd.Series([], dtype=object))
        # In scientific notation, a true number reads the same whatever the decimal mark.
        codes, text = distinct_text(column, lambda number: f"{float(number):.17e}")
        return cls(column.name, "text", codes, pd.Series(map(fold, text), dtype=object))


def distinct_text(column: pd.Series, spell: Callable[[Any], str]) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the distinct cells, as text. A missing cell is ""."""

    def as_text(cell: Any) -> str:
        return spell(cell) if isinstance(cell, Number | np.bool_) else str(cell)

    cells = column.astype(object)
    if infer_dtype(cells) != "string":
        cells = cells.map(as_text, na_action="ignore").astype(object)
    codes, distinct = pd.factorize(cells.where(cells.notna(), ""))
    return codes, list(distinct)


def _typed_values(column: pd.Series) -> tuple[str, np.ndarray] | None:
    if column.isna().all():
        return "nothing", np.full(len(column), np.nan)
    if column.dtype.kind not in "biufmM" or isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(object)
        column = column.where(column.notna(), None).infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return "dates" if column.dt.tz is None else "zoned dates", seconds_of(column)
    if column.dtype.kind == "m":
        return "durations", column.to_numpy() / np.timedelta64(1, "s")
    if infer_dtype(column) in _NUMBERS:
        return "numbers", column.to_numpy(float, na_value=np.nan)
    return None
