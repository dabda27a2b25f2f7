"""The parts of a date that can have effects of their own, as holidays do."""

from collections.abc import Callable
from typing import Any

import numpy as np

DAY = 86_400.0
PERIODS = (DAY, 7 * DAY, 365.2425 * DAY)


def _whole(values: Any, unit: Any) -> Any:
    quotient = values / unit
    return np.floor(quotient) if isinstance(quotient, np.ndarray) else quotient.floor()


def modulo(values: Any, period: Any) -> Any:
    return values - period * _whole(values, period)


def _month_and_day(seconds: Any) -> tuple[Any, Any]:
    """Both count from 0, and months from March: Hinnant's `civil_from_days`."""
    day = modulo(_whole(seconds, DAY) + 719_468, 146_097)
    year = _whole(day - _whole(day, 1460) + _whole(day, 36_524) - _whole(day, 146_096), 365)
    day = day - (365 * year + _whole(year, 4) - _whole(year, 100))
    month = _whole(5 * day + 2, 153)
    return month, day - _whole(153 * month + 2, 5)


def _weekday(seconds: Any) -> Any:
    return modulo(_whole(seconds, DAY), 7)


def _day_of_year(seconds: Any) -> Any:
    month, day = _month_and_day(seconds)
    return 31 * month + day


def _weekday_of_month(seconds: Any) -> Any:
    """Such as the fourth Thursday of November."""
    month, day = _month_and_day(seconds)
    return 35 * month + 7 * _whole(day, 7) + _weekday(seconds)


#: From seconds since 1970 to whole numbers, for arrays and tensors alike. The coarser come first.
PARTS: dict[str, Callable[[Any], Any]] = {
    "hour": lambda seconds: modulo(_whole(seconds, 3600), 24),
    "weekday": _weekday,
    "hour of the week": lambda seconds: modulo(_whole(seconds, 3600), 7 * 24),
    "day of the month": lambda seconds: _month_and_day(seconds)[1],
    "day of the year": _day_of_year,
    "weekday of the month": _weekday_of_month,
    "day": lambda seconds: _whole(seconds, DAY),
}
#: The least span of dates, in seconds, over which a part's levels repeat.
SPANS = dict(zip(PARTS, DAY * np.array([2, 14, 14, 62, 400, 400, 0]), strict=True))
