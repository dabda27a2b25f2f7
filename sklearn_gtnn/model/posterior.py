"""The doubt that is left about a function, given where its rows lie."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.least_squares import with_bias

#: The most rows that a posterior is conditioned on.
MOST_ANCHORS = 600
# Central differences over this many deviations of an input are good to about eight digits, for
# any neuron, and autograd goes through them.
_STEP = 1e-4


def design_matrix(features: Callable[[Tensor], Tensor], x: Tensor, slopes_at: Tensor) -> Tensor:
    """The features as each observation sees them, and then the bias."""
    point, axis = slopes_at
    values = torch.cat([features(chunk) for chunk in x.split(1024)])
    if len(point):
        values = torch.cat([values, slopes_along(features, x[point], axis)])
    return torch.cat([values, (torch.arange(len(values)) < len(x))[:, None]], 1)


def slopes_along(function: Callable[[Tensor], Tensor], x: Tensor, axis: Tensor) -> Tensor:
    """Its derivatives at each row, by that row's input `axis`."""
    step = _STEP * torch.eye(x.shape[1], dtype=x.dtype)[axis]
    return (function(x + step) - function(x - step)) / (2 * _STEP)


def no_slopes() -> Tensor:
    return torch.empty(2, 0, dtype=torch.long)


@dataclass(frozen=True)
class Posterior:
    """Of a random layer's function, given its values at the `anchors`. On the CPU, in float64.

    A deviation is amplitude·s^power, where s is that of the function at an amplitude of 1.
    """

    #: Its output weights are the prior's deviations.
    layer: Network
    anchors: Tensor
    #: The variance of the noise in each value, and then in each derivative.
    noise: Tensor
    #: For each output.
    amplitudes: Tensor
    power: float = 1.0
    #: The anchor and the input of each derivative that is known too.
    slopes_at: Tensor = field(default_factory=no_slopes)

    def factors(self, z: Tensor) -> Tensor:
        """(rows, any), whose products are the covariances at an amplitude of 1."""
        features, basis = with_bias(self._features(z.cpu().double())), self._basis
        unexplained = -(features @ basis[: features.shape[1]]) @ basis.T
        unexplained[:, : features.shape[1]] += features
        size = unexplained.norm(dim=1, keepdim=True).clamp(min=1e-300)
        return (unexplained / size * size**self.power).to(z)

    @torch.no_grad()
    def _features(self, z: Tensor) -> Tensor:
        return self.layer.features(z[None])[0] * self.layer.output.weight[0, :, 0]

    @cached_property
    def _basis(self) -> Tensor:
        design = design_matrix(self._features, self.anchors, self.slopes_at)
        stacked = torch.cat([design.T, self.noise.sqrt().diag()])
        return torch.linalg.qr(stacked).Q
