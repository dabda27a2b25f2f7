"""What a column's text would lose by being read as numbers or dates."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from sklearn_gtnn.preprocessing import spellings

# A word is frequent if it fills 5% of the rows, but 2 rows are needed and 5 always suffice.
_FREQUENT_SHARE, _FREQUENT_ROWS = 0.05, (2, 5)
# How `Cells` spells a true number among text. The user didn't write that.
_TRUE_NUMBER = r"-?\d\.\d{17}e[+-]\d+"


def merged_words(rows_by_text: pd.Series, readable: pd.Series) -> list[str]:
    """The frequent words that would all be gaps, if there are several. "" is any blank."""
    unread = rows_by_text[~rows_by_text.index.isin(readable)]
    if len(unread) < 2:
        return []
    words = pd.Series(unread.index, dtype=object)
    counts = unread.groupby(words.mask(spellings.is_blank(words), "").to_numpy()).sum()
    enough = np.clip(_FREQUENT_SHARE * rows_by_text.sum(), *_FREQUENT_ROWS)
    frequent = counts[counts >= enough].sort_values(ascending=False, kind="stable")
    return list(frequent.index) if len(frequent) > 1 else []


def merged_spellings(text: pd.Series, values: np.ndarray) -> list[list[str]]:
    """The groups of distinct text that have one value."""
    is_shared = pd.Series(values).duplicated(keep=False).to_numpy() & ~np.isnan(values)
    text, values = text[is_shared], values[is_shared]
    is_written = ~text.str.match(_TRUE_NUMBER).to_numpy(bool)
    groups = defaultdict(list)
    for cell, value in zip(text[is_written], values[is_written].tolist(), strict=True):
        groups[value].append(cell)
    return [group for group in groups.values() if len(group) > 1]


def may_be_codes(groups: list[list[str]], decimal: str) -> bool:
    """Whether all differ in their digits, as "3.1" and "3.10" do, or "007" and "7".

    "5" beside "5.00", or "1,000" beside "1000", shows amounts that are spelled unevenly.
    """
    return bool(groups) and all(
        len({re.sub(rf"[{decimal}]0+$|\D", "", cell) for cell in group}) == len(group)
        for group in groups
    )
