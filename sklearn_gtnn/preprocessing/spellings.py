"""Which text stands for a number or a gap.

The functions take distinct strings that have been through `fold`.
"""

import re
import unicodedata

import numpy as np
import pandas as pd

from sklearn_gtnn.preprocessing.date_spellings import NEARLY_DATE

# What programs write for an empty cell. The other words for a gap may each mean something.
_BLANK = r"|n[/.]?a\.?|na[nt]|null|#n/a|<na>"
_GAP = rf"{_BLANK}|none|nil|missing|unknown|#[a-z/0]+[!?]|[-–—.?]+|0+[-/.]0+[-/.]0[0: ]*"
_UNIT = "[$€£¥₹₩₽%]|durations$"
_NEARLY_NUMBER = r"(?:[a-z]{3} |\W*)\d[\d.,: ]*\D{0,10}"
# Chinese, Japanese and Thai have no spaces, and about two characters to a word.
_WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}|(?<![^ ,;|])[^\W\d_][^\d ,;|]*(?![^ ,;|])"
)


def fold(text: str) -> str:
    """Without differences of case, of spacing, or of how an accent is stored."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def is_blank(text: pd.Series) -> np.ndarray:
    return text.str.fullmatch(f"(?:{_BLANK})").to_numpy(bool)


def is_gap(text: pd.Series) -> np.ndarray:
    return text.str.fullmatch(f"(?:{_GAP})").to_numpy(bool)


def resembles_measures(text: pd.Series) -> bool:
    """Whether most of it looks like numbers or dates, readable or not."""
    return (text.str.fullmatch(_NEARLY_NUMBER) | text.str.contains(NEARLY_DATE)).mean() > 0.5


def count_words(cell: str) -> int:
    """What has a digit in it is no word."""
    return len(_WORD.findall(cell))


def commonest_unit(text: pd.Series) -> str:
    """A currency's sign, "%" or "durations"; "" if there is none."""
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
