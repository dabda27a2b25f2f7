"""The features of a category's levels: indicators, and means of the target.

Each table has a row for every level, and a last one for a level that is unknown.
"""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from sklearn_gtnn.preprocessing.columns import FEW_LEVELS
from sklearn_gtnn.preprocessing.samples import KEY_STRIDE, Samples
from sklearn_gtnn.preprocessing.scaling import moments

_N_FOLDS = KEY_STRIDE
# More outputs than this are averaged by their leading principal components.
_MOST_MEANS = 8
# A level that isn't one of few gets an indicator if it has this share of the rows.
_COMMON_SHARE = 0.005


def codes_of(samples_x: np.ndarray, column: int) -> np.ndarray:
    """Indices into a table."""
    return np.nan_to_num(samples_x[:, column], nan=-1).astype(int)


def level_counts(codes: np.ndarray, samples: Samples) -> np.ndarray:
    """Each level's independent observations: groups if there are any, and never mere copies."""
    if samples.groups is not None:
        return np.bincount(np.unique(np.c_[codes, samples.groups], axis=0)[:, 0])
    return np.bincount(codes, samples.count if samples.recurring else None)


def indicator_table(codes: np.ndarray, samples: Samples) -> np.ndarray:
    """One 0/1 for each common level. An unknown level is the average of all."""
    counts = level_counts(codes, samples)
    enough = 1 if len(counts) <= FEW_LEVELS else max(2, _COMMON_SHARE * counts.sum())
    if samples.groups is not None:
        enough = max(2, enough)  # a level that is one group's own says nothing about another
    n_common = np.clip((counts >= enough).sum(), 1, FEW_LEVELS)
    common = np.argsort(-counts, kind="stable")[:n_common]
    table = np.zeros((len(counts) + 1, n_common))
    table[common, np.arange(n_common)] = counts[common] >= enough
    table[-1] = np.bincount(codes, samples.weight) @ table[:-1] / samples.weight.sum()
    return table


def standardized_targets(samples: Samples) -> np.ndarray:
    mean, spread = moments(samples.y, samples.weight)
    targets = (samples.y - mean) / np.where(spread > 0, spread, 1)
    if targets.shape[1] <= _MOST_MEANS:
        return targets
    axes = randomized_svd(targets, _MOST_MEANS, random_state=0)[2]
    return targets @ axes.T / np.sqrt(targets.shape[1])


def mean_table(
    codes: np.ndarray, n_levels: int, targets: np.ndarray, samples: Samples
) -> np.ndarray:
    """Each level's mean target, shrunk as in a random-effects model."""
    weight = samples.weight * samples.count.sum() / samples.weight.sum()
    sizes = np.bincount(codes, weight, n_levels + 1)[:, None]
    totals = np.column_stack([np.bincount(codes, weight * t, n_levels + 1) for t in targets.T])
    # The one-way analysis of variance estimates both variances.
    n_seen, n_rows = np.count_nonzero(sizes), weight.sum()
    explained = (totals**2 / np.where(sizes > 0, sizes, 1)).sum(axis=0)
    within = (weight @ targets**2 - explained).clip(0) / max(n_rows - n_seen, 1)
    between = (explained - (n_seen - 1) * within) / max(n_rows - (sizes**2).sum() / n_rows, 1)
    strength = within / np.maximum(between, within / 100 + 1e-300)
    return totals / (sizes + strength + 1e-300)


def in_folds(samples: Samples, rng: np.random.Generator) -> tuple[Samples, np.ndarray]:
    """The samples, and a fold for each.

    Equal rows that are separate observations fall into folds separately, so their merged row is
    split up. If they left together, a level's other rows would hold the opposite targets.
    """
    if samples.groups is not None:
        return samples, (rng.permutation(samples.groups.max() + 1) % _N_FOLDS)[samples.groups]
    if not samples.recurring:
        return samples, rng.permutation(len(samples)) % _N_FOLDS
    counts = rng.multinomial(samples.count.astype(np.int64), [1 / _N_FOLDS] * _N_FOLDS)
    rows, folds = np.nonzero(counts)
    parts, count = samples.take(rows), counts[rows, folds].astype(float)
    weight, keys = parts.weight * count / parts.count, parts.keys + folds.astype(np.uint64)
    return replace(parts, weight=weight, count=count, keys=keys), folds


def held_out_means(
    codes: np.ndarray, n_levels: int, samples: Samples, folds: np.ndarray
) -> np.ndarray:
    """For each row, its level's mean in the other folds."""
    targets, known = standardized_targets(samples), codes >= 0
    means = np.zeros_like(targets)
    for fold in np.unique(folds):
        if (others := known & (folds != fold)).any():
            table = mean_table(codes[others], n_levels, targets[others], samples.take(others))
            means[folds == fold] = table[codes[folds == fold]]
    return means
