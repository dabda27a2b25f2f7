"""Which spellings stand for the same level of a category."""

import re
from numbers import Number
from typing import Any

import numpy as np

from sklearn_gtnn.preprocessing.spellings import fold, tidy

#: What `astype(str)` makes of a missing cell.
MISSING = ("nan", "None", "<NA>", "NaT")
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MIDNIGHT = " 00:00:00"


def spell(cell: Any) -> str:
    # A gap turns a column of integers into floats; 3.0 must still be the level 3.
    return str(cell).removesuffix(".0") if isinstance(cell, Number) else str(cell)


def label(text: str, declared: bool) -> str:
    """The name under which a level is stored."""
    return text if declared and text.strip() else tidy(text)


def loosely(label: str) -> str:
    """A label without what a change of type alters: "02130" and 2130.0, "yes" and True."""
    label = fold(label).removesuffix(_MIDNIGHT)
    # A float32's 0.1 becomes 0.10000000149011612 in float64.
    if re.fullmatch(r"-?\d{1,7}\.\d{9,}", label) and float(np.float32(label)) == float(label):
        return str(np.float32(label))
    return _TRUTHS.get(label) or re.sub(r"^(-?)0*(\d+)(\.0+)?$", r"\1\2", label)


def usual(label: str) -> list[str]:
    """How a level is commonly written: in another type, or in another case."""
    plain = loosely(label)
    forms = [label, plain, *(word for word, digit in _TRUTHS.items() if digit == plain)]
    if re.fullmatch(r"-?\d+", plain):
        forms.append(f"{plain}.0")
    elif re.fullmatch(r"\d{4}-\d\d-\d\d", plain):
        forms.append(plain + _MIDNIGHT)
    cases = str, str.lower, str.upper, str.title, str.capitalize
    return [case(form) for form in forms for case in cases]
