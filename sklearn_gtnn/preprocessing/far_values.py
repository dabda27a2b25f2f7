"""The few values that lie far from all others, as codes for "missing" or "not yet" do."""

import numpy as np

# Distinct values at each end. Surveys have several codes, such as 997, 998 and 999.
_MOST_FAR = 3


def bulk_range(values: np.ndarray, gap: float) -> tuple[float, float]:
    """The least and greatest value, without those that lie over `gap` times that range outside it.

    Only distinct values count, so it doesn't matter how many rows hold a code. NaN is ignored.
    """
    distinct = np.unique(values[~np.isnan(values)])
    if not len(distinct):
        return np.nan, np.nan
    halves, last = distinct / 2, len(distinct) - 1  # whose differences can't overflow
    bulks = [
        (low, high)
        for low in range(_MOST_FAR + 1)
        for high in range(last - _MOST_FAR, last + 1)
        if high - low >= max(low + last - high, 1)  # the far values are the minority
        and (low == 0 or (halves[low] - halves[low - 1]) / gap > halves[high] - halves[low])
        and (high == last or (halves[high + 1] - halves[high]) / gap > halves[high] - halves[low])
    ]
    low, high = min(bulks, key=lambda ends: ends[1] - ends[0], default=(0, last))
    return distinct[low], distinct[high]
