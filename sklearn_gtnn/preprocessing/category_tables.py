"""The indicators of a category's levels, and codes for those that are too many.

A table has a row for every level, and a last one for a level that is unknown.
"""

import numpy as np
import pandas as pd

from sklearn_gtnn.preprocessing.columns import FEW_LEVELS
from sklearn_gtnn.preprocessing.samples import Samples

# Among more than `FEW_LEVELS` levels, one needs this share of the rows to get an indicator.
_COMMON_SHARE = 0.005
#: The length of a level's code.
CODE_SIZE = 4


def level_counts(codes: np.ndarray, samples: Samples) -> np.ndarray:
    """Each level's independent observations, which are its groups."""
    return np.bincount(pd.DataFrame({0: codes, 1: samples.groups}).drop_duplicates()[0])


def indicator_table(codes: np.ndarray, samples: Samples) -> np.ndarray:
    """One 0/1 for each common level. An unknown level is the average of all."""
    counts = level_counts(codes, samples)
    enough = 1 if len(counts) <= FEW_LEVELS else max(2, _COMMON_SHARE * counts.sum())
    # A level that recurs in only one group is that group's name, and says nothing of new groups.
    counts = np.where((counts == 1) & (np.bincount(codes) > 1), 0, counts)
    n_common = np.clip((counts >= enough).sum(), 1, FEW_LEVELS)
    common = np.argsort(-counts, kind="stable")[:n_common]
    table = np.zeros((len(counts) + 1, n_common))
    table[common, np.arange(n_common)] = counts[common] >= enough
    table[-1] = np.bincount(codes, samples.weight) @ table[:-1] / samples.weight.sum()
    return table


def code_table(counts: np.ndarray) -> np.ndarray:
    """A random direction for each level that recurs, by which it can be told from all others."""
    directions = np.random.default_rng(0).normal(size=(len(counts), CODE_SIZE))
    table = np.zeros((len(counts) + 1, CODE_SIZE))
    table[np.argsort(-counts, kind="stable")] = directions / np.hypot.reduce(directions, 1)[:, None]
    return table * np.r_[counts > 1, False][:, None]
