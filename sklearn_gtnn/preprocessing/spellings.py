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
_GAP = re.compile(
    rf"{_BLANK}|none|nil|missing|unknown|#[a-z/0]+[!?]|[-–—.?]+|0+[-/.]0+[-/.]0[0: ]*"
)
_UNIT = "[$€£¥₹₩₽%]|durations$"
_NEARLY_NUMBER = r"(?:[a-z]{3} |\W*)\d[\d.,: ]*\D{0,10}"
_ACCOUNTANTS_MINUS = re.compile(r"\((.*)\)|(.*\d)-")
_UNIVERSAL_NUMBER = re.compile(r"[+-]?(?:\d\.\d+e[+-]?\d+|inf|infinity)")
# Chinese, Japanese and Thai have no spaces, and about two characters to a word.
_WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]{2}|(?<![^ ,;|])[^\W\d_][^\d ,;|]*(?![^ ,;|])"
)


def tidy(text: str) -> str:
    """Without differences of spacing, or of how an accent is stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """Without differences of case either."""
    return tidy(text).casefold()


def is_blank(text: pd.Series) -> np.ndarray:
    return text.str.fullmatch(f"(?:{_BLANK})").to_numpy(bool)


def is_gap(text: pd.Series | np.ndarray) -> np.ndarray:
    return np.array([bool(_GAP.fullmatch(cell)) for cell in text.tolist()], dtype=bool)


def are_padded_codes(text: pd.Series) -> bool:
    """Whether it is mostly integers of one width that zeros fill, as postcodes are."""
    digits = text[text.str.fullmatch(r"\d+")]
    width = digits[digits.str.match(r"0\d")].str.len().min()
    is_common = (digits.str.len() == width).sum() > text.str.contains(r"\d").sum() / 2
    return is_common and digits.str.len().min() == width


def resembles_measures(text: pd.Series) -> bool:
    """Whether most of it looks like numbers or dates, readable or not."""
    return (text.str.fullmatch(_NEARLY_NUMBER) | text.str.contains(NEARLY_DATE)).mean() > 0.5


def count_words(cell: str) -> int:
    """What has a digit in it is no word, and what is capitalised may be part of a name."""
    return sum(not word.istitle() for word in _WORD.findall(cell))


def commonest_unit(text: pd.Series) -> str:
    """A currency's sign, "%" or "durations"; "" if there is none."""
    return next(iter(text.str.extract(f"({_UNIT})")[0].mode()), "")


def to_numbers(text: pd.Series, decimal: str, unit: str) -> np.ndarray:
    """NaN for what isn't a number with this decimal mark, and with this unit or none."""
    own_unit = re.compile(f" ?{re.escape(unit)} ?")
    point, thousands = re.escape(decimal), re.compile("[, '’]" if decimal == "." else "[. '’]")
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{thousands.pattern}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    local = re.compile(rf"[+-]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:e[+-]?\d+)?")

    def number(cell: str) -> float:
        cell = (own_unit.sub("", cell, 1) if unit else cell).replace("−", "-")
        if negative := _ACCOUNTANTS_MINUS.fullmatch(cell):
            cell = f"-{negative[1] or negative[2] or ''}"
        if _UNIVERSAL_NUMBER.fullmatch(cell):
            return float(cell)
        plain = thousands.sub("", cell).replace(decimal, ".")
        return float(plain) if local.fullmatch(cell) and plain.count(".") < 2 else np.nan

    return np.array(list(map(number, text.tolist())), dtype=float)
