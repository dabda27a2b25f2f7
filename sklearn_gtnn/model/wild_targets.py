"""Telling the user of extreme targets that the inputs don't explain. They are still fitted."""

import warnings

import numpy as np

from sklearn_gtnn.preprocessing.samples import Samples

_FEWEST_ROWS = 30
# An extreme is unexplained if its prediction stands out by less than this share of what it does.
_EXPLAINED_SHARE = 0.15
# Such targets are worth a warning once they make up this share of the squared error.
_ERROR_SHARE = 0.5


def extreme_targets(y: np.ndarray) -> np.ndarray:
    """(rows, outputs). By distinct values too, as a code may fill more than a tenth of the rows."""
    if len(y) < _FEWEST_ROWS:
        return np.zeros(y.shape, dtype=bool)
    return np.array([_is_extreme(c, c) | _is_extreme(c, np.unique(c)) for c in y.T]).T


def warn_of_wild_targets(samples: Samples, is_extreme: np.ndarray, predictions: np.ndarray) -> None:
    y, typical = samples.y, np.median(predictions, axis=0)
    # A network can learn one or two rows by heart, which is no sign that X explains them.
    predictions = np.where(is_extreme & (is_extreme.sum(0) <= 2), typical, predictions)
    distances = np.abs(y - np.median(y, axis=0))
    is_wild = is_extreme & (np.abs(predictions - typical) < _EXPLAINED_SHARE * distances)
    errors = (predictions - y) / np.abs(predictions - y).max(0).clip(1e-300)
    losses = samples.weight[:, None] * errors**2
    shares = (losses * is_wild).sum(0) / losses.sum(0).clip(1e-300)
    if shares.max() > _ERROR_SHARE:
        output = shares.argmax()
        example = y[(losses * is_wild)[:, output].argmax(), output]
        warnings.warn(
            f"y holds extreme values that X doesn't explain, such as {example:g} "
            f"({is_wild[:, output].sum()} in all). They make up {shares[output]:.0%} of the "
            "squared error, and pull the predictions towards them. If they are mistakes, drop "
            "their rows or use loss='absolute_error'.",
            stacklevel=2,
        )


def _is_extreme(y: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Whether each lies over about 8 of the sample's deviations out, or further on a long tail.

    The steps from the median to the outer deciles repeat, and grow as a lognormal variable's do.
    """
    low, median, high = np.quantile(sample, [0.1, 0.5, 0.9])
    if not low < median < high:
        return np.zeros(len(y), dtype=bool)
    below, above = median - low, high - median
    with np.errstate(over="ignore"):
        down, up = (2 * max(1 + ratio + ratio**2, 3) for ratio in (below / above, above / below))
        return (y < median - down * below) | (y > median + up * above)
