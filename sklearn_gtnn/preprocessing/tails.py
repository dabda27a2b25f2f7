"""Finding the features that need two scales.

Scaled by its interquartile range, a long-tailed feature levels off before its far values. Scaled by
its whole range, its bulk is nearly constant. So it goes to the network twice, once in each way.
"""

import numpy as np

from sklearn_gtnn.preprocessing import additive, scaling
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.training.linear_start import fit_line

_MOST_ROWS = 20_000
# A tail must explain this share of a line's squared error. Erroneous cells explain none, and must
# stay levelled off so that they can't move predictions.
_LEAST_GAIN = 0.01


def tailed_features(samples: Samples, levels_off: bool) -> list[int]:
    """Those with a placeholder and, if scaling `levels_off` tails, those whose tail matters."""
    samples = samples.thinned(_MOST_ROWS)
    bulk = scaling.without_placeholders(samples.x)
    is_tailed = (np.isnan(bulk) != np.isnan(samples.x)).any(0)
    if levels_off:
        z = scaling.standardized(bulk, samples.weight, robust=True)
        inside = z.clip(-scaling.BULK_LIMIT, scaling.BULK_LIMIT)
        if (is_long := (z != inside).any(0)).any():
            gains = _gains(inside, (z - inside)[:, is_long], samples)
            is_tailed[is_long] |= gains > _LEAST_GAIN
    return np.flatnonzero(is_tailed).tolist()


def _gains(inside: np.ndarray, tails: np.ndarray, samples: Samples) -> np.ndarray:
    """For each tail, the share of a line's squared error that it explains, for the best output."""
    weight, y = additive.observations(samples), additive.standardized_targets(samples)
    slopes, intercept = fit_line(inside, y, weight, alpha=inside.shape[1])
    errors = y - inside @ slopes - intercept
    gains = [
        sum(_gain(tail[side], errors[side], weight[side]) for side in (tail > 0, tail < 0))
        for tail in (tails / np.abs(tails).max(0)).T
    ]
    return (np.array(gains) / (weight @ errors**2).clip(1e-300)).max(1)


def _gain(distance: np.ndarray, errors: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The fall in leave-one-out squared error when a tail is fitted by a line, not by its mean.

    The mean is all that a network can learn of a tail that has levelled off.
    """
    if len(np.unique(distance)) < 3:
        return np.zeros(errors.shape[1])
    share = weight / weight.sum()
    distance, errors = distance - share @ distance, errors - share @ errors
    pull = share * distance / max(share @ distance**2, 1e-300)
    by_mean = errors / (1 - share).clip(1e-12)[:, None]
    leverage = share + pull * distance
    by_line = (errors - np.outer(distance, pull @ errors)) / (1 - leverage).clip(1e-12)[:, None]
    return (weight @ (by_mean**2 - by_line**2)).clip(0)
