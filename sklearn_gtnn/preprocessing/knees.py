"""The scale on which each skewed feature is fitted: asinh(x / knee).

That is a logarithm if the knee lies far below the values, and x itself if it lies far above them.
As in the method of Box and Tidwell (1962), the knee is the one that best explains the targets.
"""

import numpy as np
import torch

from sklearn_gtnn.nn.links import Asinh, Link
from sklearn_gtnn.preprocessing import additive, scaling
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.training.linear_start import fit_line

_MOST_ROWS = 5000
# A knee this many times below or above all values gives a logarithm or a line, to 12 digits.
_FAR = 1e6
# A knee must raise twice the log likelihood by this much, which noise alone seldom does.
_LEAST_GAIN = 10


def choose_knees(samples: Samples, features: list[int], link: type[Link]) -> torch.Tensor | None:
    """A knee for each feature, and 0 for one that stays as it is. None if all do."""
    samples = samples.thinned(_MOST_ROWS)
    x, weight, limit = samples.x, additive.observations(samples), scaling.BULK_LIMIT
    z = scaling.standardized(scaling.without_placeholders(x), weight, robust=True)
    sizes = np.nan_to_num(np.abs(x))
    is_skewed = (np.abs(z) > limit).any(0) | (np.median(sizes, 0) < sizes.max(0) / limit)
    if not (skewed := [feature for feature in features if is_skewed[feature]]):
        return None
    link = Asinh if link.is_of_mean else link  # whose targets may be 0
    y = additive.standardized_targets(link.fitted(samples.y).of_array(samples.y), weight)
    z, knees, root = z.clip(-limit, limit), np.zeros(x.shape[1]), np.sqrt(weight)[:, None]
    plain = z.copy()
    # Each feature is fitted by a cubic, to what a line through the others leaves.
    for _ in range(2):
        slopes, intercept = fit_line(z, y, weight, alpha=1e-3 * z.shape[1] ** 2)
        residual = root * (y - z @ slopes - intercept)
        for feature in skewed:
            residual = residual + root * z[:, [feature]] * slopes[feature]
            options = _knees_to_try(x[:, feature])
            curves = scaling.standardized(np.arcsinh(x[:, [feature]] / options), weight)
            curves = [plain[:, feature], *curves.T]
            bases = [root * np.vander(curve, 4) for curve in curves]
            left = [residual - b @ np.linalg.lstsq(b, residual, rcond=None)[0] for b in bases]
            costs = samples.n_groups * np.log(np.square(left).sum((1, 2)) + 1e-20)
            best = np.argmin(costs + _LEAST_GAIN * np.sign(range(len(costs))))
            knees[feature], z[:, feature] = np.r_[0, options][best], curves[best]
            residual = left[best]
    return torch.from_numpy(knees) if knees.any() else None


def _knees_to_try(column: np.ndarray) -> np.ndarray:
    """From below the least size to above the greatest, within which x / knee stays finite."""
    sizes = np.abs(column[np.abs(column) > 0])
    least, greatest = np.clip([max(sizes.min(), sizes.max() * 1e-200), sizes.max()], 1e-300, 1e300)
    # Where the values reach 0, a lower knee would only widen the gap around it.
    lowest = least if np.nanmin(column) <= 0 <= np.nanmax(column) else least / _FAR
    return np.r_[lowest, np.geomspace(least, greatest, 8)[1:], greatest * _FAR]
