"""Which text stands for a number, a date or a gap. pandas does the parsing.

Each function takes a series of distinct strings that have been through `fold`.
"""

import re
import unicodedata

import numpy as np
import pandas as pd

_GAP = (
    r"n[/.]?a\.?|na[nt]|null|none|nil|missing|unknown|#[a-z/0]+[!?]|#n/a|<na>|"
    r"[-–—.?]*|0+[-/.]0+[-/.]0[0: ]*"
)
_UNIT = "[$€£¥₹₩₽%]"
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
# Day and month in either order, then the year. "1.2.10" is more often a version than a date.
_DAY_AND_MONTH = (
    r"(?<![\d/.:-])(?!\d[.-]\d\d?[.-]\d\d$|\d\d[.-]\d[.-]\d\d$)"
    r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)\b"
)
_TIME_OF_DAY = r"\d\d?:\d\d(?::[\d.]+)?(?: ?[ap]m)?"
# pandas would also take "3", "may" or "1st" for a date in this year.
_WITH_YEAR = (
    r"\b\d{4}([-/.])\d\d?\1\d|^\d{4}[-/]\d\d?$|^\d\d?/\d{4}$|^\d{8}t\d"
    rf"|^(?=.*\b\d{{4}}\b).*{_MONTH}|^\d\d?[- ]{_MONTH}[- ]\d\d\b"
)
_ZONE = r"(?:\d:\d\d[\d:. ]*(?:z|[+-]\d\d:?(?:\d\d)?)|utc|gmt)$"
_NEARLY_NUMBER = r"(?:[a-z]{3} |\W*)\d[\d., ]*\D{0,10}"
_NEARLY_DATE = rf"\d[-/.:]\d+[-/.:]\d|\d[- ]{_MONTH}|{_MONTH}[- .]+\d|\d{{4}}-?w\d"


def fold(text: str) -> str:
    """Without differences of case, of spacing, or of how an accent is stored."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def is_gap(text: pd.Series) -> np.ndarray:
    return text.str.fullmatch(_GAP).to_numpy(bool)


def resembles_measures(text: pd.Series) -> bool:
    """Whether most of it looks like numbers or dates, readable or not."""
    return (text.str.fullmatch(_NEARLY_NUMBER) | text.str.contains(_NEARLY_DATE)).mean() > 0.5


def commonest_unit(text: pd.Series) -> str:
    """A currency's sign or "%"; "" if there is none."""
    return next(iter(text.str.extract(f"({_UNIT})")[0].mode()), "")


def to_numbers(text: pd.Series, decimal: str, unit: str) -> np.ndarray:
    """NaN for what isn't a number with this decimal mark, and with this unit or none."""
    text = text.str.replace("−", "-")
    if unit:
        text = text.str.replace(f" ?{re.escape(unit)} ?", "", n=1, regex=True)
    text = text.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)  # as accountants write
    point, thousands = re.escape(decimal), "[, '’]" if decimal == "." else "[. '’]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    is_local = text.str.fullmatch(rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?")
    is_universal = text.str.fullmatch(r"[+-]?(?:\d\.\d+e[+-]?\d+|inf|infinity)")
    plain = text.str.replace(thousands, "", regex=True).str.replace(decimal, ".")
    plain = plain.where(is_local & (plain.str.count(r"\.") < 2)).mask(is_universal, text)
    return plain.to_numpy(object).astype(float)


def date_fields(text: pd.Series) -> pd.DataFrame:
    """Of the dates such as 03/04/2021: `first`, `mark`, `second` and `year`, as text."""
    fields = text.str.extract(_DAY_AND_MONTH).dropna()
    return fields.set_axis(["first", "mark", "second", "year"], axis=1)


def to_seconds(text: pd.Series, day_first: bool) -> np.ndarray:
    """Seconds since 1970, or since midnight for a time of day. NaN for what is neither."""

    def in_iso_order(match: re.Match) -> str:
        # pandas's own dayfirst is only a preference, which it drops cell by cell.
        day, month = match.group(1, 3) if day_first else match.group(3, 1)
        century = "" if len(match[4]) == 4 else "19" if match[4] >= "69" else "20"
        return f"{century}{match[4]}-{month:0>2}-{day:0>2}"

    text = (
        text.str.replace(_DAY_AND_MONTH, in_iso_order, regex=True)
        .str.replace(
            r"^(\d{4})[- ]?q([1-4])$", lambda m: f"{m[1]}-{3 * int(m[2]) - 2:02}", regex=True
        )
        .str.replace(f"^({_TIME_OF_DAY})$", r"1970-01-01 \1", regex=True)
        .str.removesuffix(" utc")
    )
    text = text.str.upper().where(text.str.count(_WITH_YEAR) > 0)
    return seconds_of(pd.to_datetime(text, format="mixed", utc=True, errors="coerce"))


def seconds_of(dates: pd.Series) -> np.ndarray:
    naive = dates if dates.dt.tz is None else dates.dt.tz_convert(None)
    return (naive.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def date_units(text: pd.Series) -> set[str]:
    """What these readable dates are, in the words of `Cells.unit`."""
    tests = [text.str.fullmatch(_TIME_OF_DAY), text.str.contains(_ZONE)]
    units = np.select([t.to_numpy(bool) for t in tests], ["times of day", "zoned dates"], "dates")
    return set(units.tolist())
