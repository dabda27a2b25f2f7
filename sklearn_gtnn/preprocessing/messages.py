"""Messages that name a column."""

import warnings
from typing import Any


def warn(name: Any, problem: str) -> None:
    warnings.warn(f"Column {name!r} of X {problem}", UserWarning, stacklevel=2)


def wrong_kind(name: Any, expected: str, found: str) -> ValueError:
    return ValueError(f"Column {name!r} of X must hold {expected}, as in fit, but holds {found}.")
