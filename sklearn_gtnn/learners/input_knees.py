"""Which inputs to fit on a logarithmic scale, by the likelihood of a small Gaussian process.

A feature x becomes asinh(x / knee). That is its logarithm if the knee lies far below its values,
and x itself if the knee lies far above them, so one search by gradients settles all features.
"""

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.learners.random_features.layer import USUAL_SLOPE
from sklearn_gtnn.linalg import minimized, negative_log_likelihood
from sklearn_gtnn.nn.links import Asinh, Link
from sklearn_gtnn.preprocessing.encoding import Encoder
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import standardized, without_placeholders
from sklearn_gtnn.training.threads import one_thread

# The spread of a column rests on so many rows, and the likelihood on so many.
_SPREAD_ROWS, _LIKELIHOOD_ROWS = 1000, 80
# Of 20 values, those over two decades gain this much evenness nine times in ten, and uniform or
# normal ones less than one time in twenty.
_LEAST_EVENING = 0.15
# A knee's place is 0 at a feature's least size and 1 at its greatest, on a logarithmic scale. The
# likelihood has local optima, so the search starts from several.
_START_PLACES = (0, 1 / 4, 3 / 4)
# Below this place, networks do better with the plain logarithm than with the knee.
_LOW_PLACE = 0.4
# With a knee this far below x, asinh(x / knee) is a logarithm to 12 digits.
_FAR_BELOW = 1e-6
# In the log likelihood, for each knee: twice what a useless parameter is charged by AIC.
_LEAST_GAIN = 2
_MOST_EVALUATIONS = 25


def choose_knees(encoder: Encoder, samples: Samples, link: type[Link]) -> torch.Tensor | None:
    """A knee for each feature, and 0 for one that stays as it is. None if all do."""
    numbers = encoder.schema.columns("number")
    x, few = samples.thinned(_SPREAD_ROWS).x, samples.thinned(_LIKELIHOOD_ROWS)
    features = [
        feature
        for feature, column in enumerate(encoder.numeric)
        if column in numbers and _spans_decades(x[:, feature]) and _varies(few.x[:, feature])
    ]
    if not features:
        return None
    link = Asinh if link.is_of_mean else link  # whose targets may be 0
    y = standardized(link.fitted(few.y).of_array(few.y), few.weight)
    if not y.any():
        return None
    columns, y = samples.x[:, features].T, y[:, y.any(0)]
    sizes = np.log([_sizes(column) for column in columns])
    with one_thread():
        fits = (_fit(few, y, features, sizes, place) for place in _START_PLACES)
        cost, places = min(fits, key=lambda found: found[0])
        gain = _fit(few, y, [], sizes[:0], 0)[0] - cost
    if not 0 < _LEAST_GAIN * (places < 1).sum() < gain:
        return None
    knees, lowest = np.zeros(samples.x.shape[1]), [_lowest_knee(column) for column in columns]
    inner = np.exp(sizes[:, 0] + places.clip(0, 1) * np.diff(sizes)[:, 0])
    knees[features] = np.select([places < _LOW_PLACE, places < 1], [lowest, inner])
    return torch.from_numpy(knees)


def _fit(
    samples: Samples, y: np.ndarray, features: list[int], sizes: np.ndarray, place: float
) -> tuple[float, np.ndarray]:
    """The least cost of a process whose knees all start at `place`, and their places at the end.

    `sizes` (features, 2) are the logarithms of each feature's least and greatest size.
    """
    z = torch.from_numpy(standardized(samples.x, np.ones(len(y))))
    x, (least, greatest) = torch.from_numpy(samples.x[:, features]), torch.from_numpy(sizes.T)
    is_known, shares = x == x, torch.from_numpy(np.median(samples.weight) / samples.weight)
    # With many features, the process must be gentler along each.
    usual, size = USUAL_SLOPE * min(1, 4 / z.shape[1]) ** 0.5, y.size**0.5

    def cost(vector: Tensor) -> Tensor:
        slopes, noise, moves = vector.split([z.shape[1], 1, len(features)])
        knees = least.lerp(greatest, (place + moves / 4).clamp(-1 / 4, 1 + 1 / 4)).exp()
        own = (x.nan_to_num() / knees).asinh()
        own = (own - own.sum(0) / is_known.sum(0)) * is_known
        own = own / (own.square().sum(0) / is_known.sum(0)).sqrt()
        u = z.index_copy(1, torch.tensor(features).long(), own) * usual * slopes.exp()
        halves = u.square().sum(1) / 2
        kernel = (u @ u.T - halves[:, None] - halves).clamp(min=-50).exp()
        covariance = kernel + ((3 * noise - 4).exp() * shares).diag()
        return (
            negative_log_likelihood(covariance, torch.from_numpy(y)) + slopes @ slopes / 4
        ) / size

    start = z.new_zeros(z.shape[1] + 1 + len(features))
    vector, found = minimized(cost, start, 5, _MOST_EVALUATIONS)
    return found * size, place + vector[z.shape[1] + 1 :].numpy() / 4


def _spans_decades(column: np.ndarray) -> bool:
    """Whether its distinct values are more evenly spread on a logarithmic scale."""
    levels = np.unique(column[~np.isnan(column)])
    if len(levels) < 3:
        return False
    # One code for "missing" would make any column look uneven.
    if len(bulk := levels[~np.isnan(without_placeholders(levels[:, None])[:, 0])]) >= 3:
        levels = bulk
    logarithms = np.arcsinh(levels / _lowest_knee(levels))
    return _varies(logarithms) and _unevenness(levels) - _unevenness(logarithms) > _LEAST_EVENING


def _unevenness(levels: np.ndarray) -> float:
    """The Kolmogorov distance of sorted values from an even spread over their range."""
    levels = levels / np.abs(levels).max()  # whose differences can't overflow
    shares = (levels - levels[0]) / (levels[-1] - levels[0])
    return np.abs(shares - np.linspace(0, 1, len(levels))).max()


def _varies(column: np.ndarray) -> bool:
    return np.fmin.reduce(column) < np.fmax.reduce(column)


def _sizes(column: np.ndarray) -> np.ndarray:
    """The least and the greatest apart from 0, limited so that x / knee stays finite."""
    sizes = np.abs(column[np.abs(column) > 0])
    return np.array([sizes.min(), sizes.max()]).clip(max(sizes.max() * 1e-200, 1e-300))


def _lowest_knee(column: np.ndarray) -> float:
    """Lower than this, a knee would only widen the gap around 0, in a column that reaches 0."""
    reaches_zero = np.nanmin(column) <= 0 <= np.nanmax(column)
    return _sizes(column)[0] * (1 if reaches_zero else _FAR_BELOW)
