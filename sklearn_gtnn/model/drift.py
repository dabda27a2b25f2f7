"""The variance that a forecast gains outside the training dates, where the trend is a line.

Validation rows lie among the training dates, so they can't measure it. It is estimated by the
variogram of the fitted curve over time: its mean squared change over a lag as long as the horizon.
"""

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn.scaling import ScaledNetwork

# The training dates are divided into this many steps.
_STEPS = 16


def drift_variance(module: ScaledNetwork, limits: Tensor, z: Tensor) -> Tensor:
    """(rows, outputs), for scaled inputs and a preprocessor's `trend_range`."""
    network, (low, high) = module.network, limits.to(z)
    held, variance = z.clamp(low, high), z.new_zeros(len(z), network.architecture.n_outputs)
    for feature in ((z != held) & (low < high)).any(0).nonzero()[:, 0]:
        rows = z[:, feature] != held[:, feature]
        past, curve = held[rows], []
        for date in np.linspace(float(low[feature]), float(high[feature]), _STEPS + 1):
            past[:, feature] = date
            curve.append(module.run_network(past) - network.linear_path(past))
        horizons = ((z - held)[rows, feature] / (high - low)[feature]).abs()
        variance[rows] += _variogram(torch.stack(curve), _STEPS * horizons)
    return variance


def _variogram(curve: Tensor, lags: Tensor) -> Tensor:
    """The mean squared change of each row's curve (dates, rows, outputs) over its lag, in steps.

    The result never falls with the lag. Past half of the curve it is constant, as few pairs of
    dates are so far apart.
    """
    steps = torch.arange(_STEPS // 2).to(lags)
    squares = [(curve[k:] - curve[:-k]).square().mean(0) for k in range(1, 1 + len(steps))]
    highest = torch.stack(squares).cummax(0).values
    rises = highest.diff(dim=0, prepend=torch.zeros_like(highest[:1]))
    return (rises * (lags - steps[:, None]).clamp(0, 1)[..., None]).sum(0)
