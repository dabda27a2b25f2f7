"""The statistics behind the output scaler."""

import numpy as np
import torch

from sklearn_gtnn.linalg import TINY, TINY_32
from sklearn_gtnn.nn.links import MEAN_RANGE, Asinh, Link
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.preprocessing import scaling
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import FREE_REACH, Scaling
from sklearn_gtnn.training.linear_start import left_out_errors

# Predictions pass unchanged up to this share of the targets' range outside it.
_MARGIN = 0.5
# A target that this share of the rows hold, at an end of the range, is a floor or a ceiling.
_LIMIT_SHARE = 0.05
_NO_LIMIT = np.finfo(float).max
# Of a normal variable, in deviations.
_INTERDECILE_RANGE = 2.56
# The gain in log likelihood per row that asinh must bring.
_CLEAR_GAIN = 0.1
_OTHER_SIGN_SHARE = 0.02
_FEWEST_TO_COMPARE, _MOST_TO_COMPARE = 30, 2000


def fit_output_scaler(samples: Samples, how: Scaling) -> OutputScaler:
    link = how.link.fitted(samples.y)
    center, scale = _center_and_scale(link, samples, how)
    ranks = tuple(np.argsort(np.argsort(how.quantiles)).tolist())
    scaler = OutputScaler(**scaling.scaler_arrays(center, scale, how), link=link, ranks=ranks)
    return widen_outputs(scaler, samples.y, how)


def _center_and_scale(link: Link, samples: Samples, how: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """On the link's scale."""
    if link.is_of_mean:
        mean, std = scaling.moments(samples.y, samples.weight)
        # By the delta method, which holds only while the result is small.
        ratio = torch.from_numpy(std) / link.slope(torch.from_numpy(mean))
        return link.center(mean), ratio.nan_to_num(1).clamp(max=1).numpy()
    values = link.of_array(samples.y)
    center, scale = scaling.moments(values, samples.weight)
    if how.is_quantile and how.statistics == "robust":  # so that outliers move neither
        center = scaling.quantiles(values, samples.weight, [0.5])[0]
        ranges = [np.ptp(np.quantile(np.unique(column), [0.1, 0.9])) for column in values.T]
        scale = np.minimum(scale, np.divide(ranges, _INTERDECILE_RANGE))
    return center, scale


def widen_outputs(scaler: OutputScaler, y: np.ndarray, how: Scaling) -> OutputScaler:
    """Move the bounds out to cover `y` too."""
    if scaler.link.is_of_mean:
        return _widen_for_mean(scaler, y, how)
    scaling.widen(scaler, scaler.link.of_array(y), _MARGIN, np.inf)
    if not how.bounded:
        scaler.reach[scaler.low < scaler.high] = FREE_REACH
    elif how.is_quantile or how.link.transforms_targets:
        limits = torch.from_numpy(_limits(y, how))
        both = limits if scaler.limits is None else torch.cat([limits, scaler.limits])
        scaler.limits = torch.stack(both.aminmax(dim=0))
    if how.limits is not None:
        scaler.limits = scaler.center.new_tensor(how.limits)[:, None].repeat(1, y.shape[1])
    return scaler


def suits_asinh(samples: Samples) -> bool:
    """Whether a ridge regression has a higher leave-one-out Laplace likelihood on the asinh scale.

    It has where the noise grows with the target. Quantiles are the same on either scale.
    """
    samples = samples.thinned(_MOST_TO_COMPARE)
    # Exact zeros have an unbounded density, and would dominate the likelihood.
    samples = samples.take(np.flatnonzero(samples.y.any(1)))
    if len(samples) < _FEWEST_TO_COMPARE or not np.ptp(samples.y, axis=0).all():
        return False
    # Multiplicative noise keeps the sign, so targets of both signs rule it out.
    if np.minimum((samples.y < 0).mean(0), (samples.y > 0).mean(0)).max() > _OTHER_SIGN_SHARE:
        return False
    x = scaling.standardized(samples.x, samples.weight, robust=True)
    x, costs = x.clip(-scaling.BULK_LIMIT, scaling.BULK_LIMIT), []
    for link in (Link(), Asinh.fitted(samples.y)):
        y, slopes = link.of_array(samples.y), link.slope(torch.from_numpy(samples.y)).numpy()
        unit = np.abs(y).max(0)
        errors = left_out_errors(x, y / unit, np.ones(len(y)), np.logspace(-2, 4, 7).tolist())
        errors = np.abs(errors).mean(1).min(0) * unit
        costs.append(np.log(errors.clip(TINY)).mean() + np.log(slopes).mean())
    return bool(costs[1] < costs[0] - _CLEAR_GAIN)


def _limits(y: np.ndarray, how: Scaling) -> np.ndarray:
    """The least and greatest prediction, (2, outputs), in the targets' units."""
    ends = np.stack([y.min(0), y.max(0)])
    limits = np.full_like(ends, _NO_LIMIT) * [[-1], [1]]
    if how.link.transforms_targets:  # on whose scale the usual margin is far too wide
        limits = ends + np.ptp(y, axis=0) * [[-1], [1]]
    if how.is_quantile:  # which may be exactly the least or the greatest target
        limits[0] = np.where(ends[0] >= 0, limits[0].clip(0), limits[0])
        counts = (y[:, None] == ends).sum(0)
        limits = np.where(counts >= max(2, _LIMIT_SHARE * len(y)), ends, limits)
    return limits


def _widen_for_mean(scaler: OutputScaler, y: np.ndarray, how: Scaling) -> OutputScaler:
    varies = torch.from_numpy(np.ptp(y, axis=0) > 0) | (scaler.low < scaler.high)
    # The upper margin is taken in the targets' units.
    top, varies = scaler.link.top((1 + _MARGIN) * torch.from_numpy(y.max(0)), varies)
    scaler.high = scaler.high.maximum(scaler.standardize(top)).where(varies, scaler.high)
    scaler.low = (scaler.high - MEAN_RANGE / scaler.scale).where(varies, scaler.low)
    reach = _MARGIN / scaler.scale if how.bounded else FREE_REACH + 0 * scaler.scale
    scaler.reach = reach.where(varies, TINY_32)
    return scaler
