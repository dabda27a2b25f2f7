"""How one column becomes float64. A reader is chosen at fit and stored; NaN means unknown."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from sklearn_gtnn.preprocessing import spellings
from sklearn_gtnn.preprocessing.cells import Cells, distinct_text
from sklearn_gtnn.preprocessing.messages import warn, wrong_kind

_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Reader:
    """By itself, the reader of a column that held nothing in training."""

    #: "number", "date" or "category". A category is read as the index of its level.
    kind: ClassVar[str] = "number"

    def read(self, column: pd.Series) -> np.ndarray:
        return np.full(len(column), np.nan)


@dataclass(frozen=True, kw_only=True)
class Numbers(Reader):
    #: "durations", a currency's sign, "%", or "" for none.
    unit: str = ""
    #: The decimal mark, or None if the column wasn't text.
    decimal: str | None = None
    #: Words that marked gaps in training, beside the usual ones.
    gaps: list[str] = field(default_factory=list)

    def read(self, column: pd.Series) -> np.ndarray:
        cells, expected = Cells.of(column), "durations" if self.unit == "durations" else "numbers"
        if cells.unit == "numbers" and self.unit in ("durations", "%"):
            meaning = "percentages: 12 for 12%" if self.unit == "%" else "seconds"
            warn(cells.name, f"holds plain numbers, unlike in fit. They are read as {meaning}.")
        elif cells.unit not in (expected, "text", "nothing"):
            raise wrong_kind(cells.name, expected, cells.unit)
        if cells.unit != "text":
            return cells.values
        values = spellings.to_numbers(cells.text, self.decimal or ".", self.unit)
        # Numbers that came as text may have a new word for a gap, but never dates.
        is_strict = self.decimal is None or (
            np.isnan(values).all() and not np.isnan(spellings.to_seconds(cells.text, False)).all()
        )
        return _by_row(cells, values, self.gaps, expected, is_strict)


@dataclass(frozen=True, kw_only=True)
class Dates(Reader):
    """Read as seconds since 1970."""

    kind = "date"

    #: Which of "dates", "zoned dates" and "times of day" the column held.
    units: list[str]
    #: None if training showed no date such as 03/04/2021.
    day_first: bool | None = None
    gaps: list[str] = field(default_factory=list)

    def read(self, column: pd.Series) -> np.ndarray:
        cells = Cells.of(column)
        values, units = cells.values, {cells.unit} - {"nothing"}
        if cells.unit == "text":
            seconds = spellings.to_seconds(cells.text, self._is_day_first(cells))
            units = spellings.date_units(cells.text[~np.isnan(seconds)])
            values = _by_row(cells, seconds, self.gaps, "dates", is_strict=True)
        if strange := units - set(self.units):
            raise wrong_kind(cells.name, " or ".join(self.units), min(strange))
        return values

    def _is_day_first(self, cells: Cells) -> bool:
        if self.day_first is not None:
            return self.day_first
        day_first, doubt = day_order(cells.text)
        if doubt:
            raise ValueError(f"Column {cells.name!r} of X {doubt} Convert it with pd.to_datetime.")
        return bool(day_first)


@dataclass(frozen=True, kw_only=True)
class Levels(Reader):
    kind = "category"

    #: "" is a missing cell.
    levels: list[str]
    #: Whether the column's type declared them, so that "Red" and "red" may differ.
    declared: bool = False
    #: Whether most training rows had a level of their own, so that a new one is no news.
    expects_new: bool = False
    #: How training spelled levels, where that differs from their labels. Exports need it.
    variants: list[str] = field(default_factory=list)

    def codes_by_spelling(self) -> dict[str, int]:
        known = self._codes | {text: self._code(spellings.fold(text)) for text in self.variants}
        return {text: int(code) for text, code in known.items() if code == code}

    def read(self, column: pd.Series) -> np.ndarray:
        if not self.levels:
            return super().read(column)
        rows, labels = labels_of(column, self.declared)
        codes = np.array([self._code(label) for label in labels])[rows]
        is_unseen = np.isnan(codes) & np.array([label != "" for label in labels])[rows]
        if is_unseen.mean() > 0.5 and not self.expects_new:
            unit = Cells.of(column).unit
            are_words = not any(re.search(r"\d", key) for key in self._loose_codes)
            if unit != "text" and are_words:
                raise wrong_kind(column.name, f"levels such as {self.levels[-1]!r}", unit)
            example = labels[rows[is_unseen.argmax()]]
            warn(
                column.name,
                f"mostly holds levels that fit didn't see, such as {example!r}. They count as "
                f"unknown. Fit saw ones such as {self.levels[-1]!r}.",
            )
        return codes

    def _code(self, label: str) -> float:
        if label in self._codes:
            return self._codes[label]
        matches = self._loose_codes.get(_loosely(label), [])
        return matches[0] if len(matches) == 1 else np.nan

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {label: float(code) for code, label in enumerate(self.levels)}

    @cached_property
    def _loose_codes(self) -> dict[str, list[float]]:
        codes = defaultdict(list)
        for label, code in self._codes.items():
            codes[_loosely(label)].append(code)
        return codes


def labels_of(column: pd.Series, declared: bool) -> tuple[np.ndarray, list[str]]:
    """Each row's index into a list of labels, which may repeat."""
    rows, text = distinct_text(column, spell)
    return rows, [t if declared and t.strip() else spellings.fold(t) for t in text]


def spell(number: Any) -> str:
    # A gap turns a column of integers into floats; 3.0 must still be the level 3.
    return str(number).removesuffix(".0")


def day_order(text: pd.Series) -> tuple[bool | None, str]:
    """Whether the day comes first (None if no date has such an order), and any doubt about it."""
    fields = spellings.date_fields(text)
    if fields.empty:
        return None, ""
    first, second, year = (fields[name].astype(int) for name in ("first", "second", "year"))
    example = text[fields.index[0]]
    days_first, months_first = (first > 12).sum(), (second > 12).sum()
    if days_first and not months_first and year.max() <= 31 and year.nunique() > first.nunique():
        return True, f"holds dates such as {example!r}, which may have the year first or last."
    if (days_first > 0) != (months_first > 0):
        return bool(days_first), ""
    if days_first:
        return bool(
            days_first > months_first
        ), "mixes dates with the day first and the month first."
    # Monthly dates keep their day. Otherwise, dots go with the day first.
    is_monthly = (first.nunique() == 1) != (second.nunique() == 1)
    guess = first.nunique() == 1 if is_monthly else fields["mark"].iloc[0] == "."
    doubt = f"holds dates such as {example!r}, which may have the day or the month first."
    return guess, doubt if (first != second).any() else ""


def _loosely(label: str) -> str:
    """A label without what a change of type alters: "02130" and 2130.0, "yes" and True."""
    label = spellings.fold(label).removesuffix(" 00:00:00")
    return _TRUTHS.get(label) or re.sub(r"^0*(\d+)(\.0+)?$", r"\1", label)


def _by_row(
    cells: Cells, values: np.ndarray, gaps: list[str], expected: str, is_strict: bool
) -> np.ndarray:
    """Each row's value, given those of the distinct text. What can't be read is reported."""
    unreadable = (
        np.isnan(values) & ~spellings.is_gap(cells.text) & ~cells.text.isin(gaps).to_numpy()
    )
    if unreadable.any():
        strange = cells.text[unreadable]
        if is_strict and np.isnan(values).all():
            raise wrong_kind(cells.name, expected, f"text such as {strange.iloc[0]!r}")
        if unreadable[cells.values].mean() > 0.5 or strange.str.contains(r"\d").any():
            warn(
                cells.name,
                f"has cells that can't be read as the {expected} of fit were, such as "
                f"{strange.iloc[0]!r}. They count as gaps. Spell them as in fit.",
            )
    return values[cells.values]
