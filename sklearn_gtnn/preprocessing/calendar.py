"""The parts of a date that can have effects of their own, as holidays do."""

from collections.abc import Callable
from typing import Any

import numpy as np

HOUR = 3600.0
DAY = 24 * HOUR
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
PERIODS = (DAY, WEEK, YEAR)
# The days from 1 March of the year 0 to 1970, and those of 400 years, of 4 years and of 5 months.
_EPOCH, _ERA, _LEAP_CYCLE, _FIVE_MONTHS = 719_468, 146_097, 1461, 153


def _whole(values: Any, unit: Any) -> Any:
    quotient = values / unit
    return np.floor(quotient) if isinstance(quotient, np.ndarray) else quotient.floor()


def modulo(values: Any, period: Any) -> Any:
    return values - period * _whole(values, period)


def _month_and_day(seconds: Any) -> tuple[Any, Any]:
    """Both count from 0, and months from March (Neri and Schneider, 2023)."""
    of_century = _whole(modulo(4 * (_whole(seconds, DAY) + _EPOCH) + 3, _ERA), 4)
    of_year = _whole(modulo(4 * of_century + 3, _LEAP_CYCLE), 4)
    fifths = 5 * of_year + 2
    return _whole(fifths, _FIVE_MONTHS), _whole(modulo(fifths, _FIVE_MONTHS), 5)


def _weekday(seconds: Any) -> Any:
    return _whole(modulo(seconds, WEEK), DAY)


def _day_of_year(seconds: Any) -> Any:
    month, day = _month_and_day(seconds)
    return 31 * month + day


def _weekday_of_month(seconds: Any) -> Any:
    """Such as the fourth Thursday of November."""
    month, day = _month_and_day(seconds)
    return 7 * (5 * month + _whole(day, 7)) + _weekday(seconds)


#: From seconds since 1970 to whole numbers, for arrays and tensors alike. The coarser come first.
PARTS: dict[str, Callable[[Any], Any]] = {
    "hour": lambda seconds: _whole(modulo(seconds, DAY), HOUR),
    "weekday": _weekday,
    "hour of the week": lambda seconds: _whole(modulo(seconds, WEEK), HOUR),
    "day of the month": lambda seconds: _month_and_day(seconds)[1],
    "day of the year": _day_of_year,
    "weekday of the month": _weekday_of_month,
    "day": lambda seconds: _whole(seconds, DAY),
}
#: The least span of dates, in seconds, over which a part's levels repeat.
SPANS = dict(zip(PARTS, DAY * np.array([2, 14, 14, 62, 400, 400, 0]), strict=True))
