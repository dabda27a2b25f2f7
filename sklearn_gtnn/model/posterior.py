"""The posterior variance of a Bayesian linear model on random features."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.training.gauss_newton.least_squares import with_bias

#: The most rows that a posterior is conditioned on.
MOST_ANCHORS = 600
# Central differences over this many deviations of an input are good to about eight digits, for
# any neuron, and autograd goes through them.
_STEP = 1e-4
# It fits in two bytes, and any number up to 10 divides it, so evenly spaced levels stay in place.
_GRID_STEPS = 65520


def design_matrix(features: Callable[[Tensor], Tensor], x: Tensor, slopes_at: Tensor) -> Tensor:
    """A row for each value and then for each known derivative; the last column is the bias."""
    point, axis = slopes_at
    values = torch.cat([features(chunk) for chunk in x.split(1024)])
    if len(point):
        values = torch.cat([values, slopes_along(features, x[point], axis)])
    return torch.cat([values, (torch.arange(len(values)) < len(x))[:, None]], 1)


def slopes_along(function: Callable[[Tensor], Tensor], x: Tensor, axis: Tensor) -> Tensor:
    """The function's derivative at each row, with respect to that row's input `axis`."""
    step = _STEP * torch.eye(x.shape[1], dtype=x.dtype)[axis]
    return (function(x + step) - function(x - step)) / (2 * _STEP)


def no_slopes() -> Tensor:
    return torch.empty(2, 0, dtype=torch.long)


def to_grid(points: Tensor) -> tuple[Tensor, Tensor]:
    """Each coordinate's nearest step along its column's range, and those ranges (2, columns)."""
    low, high = ends = torch.stack(points.aminmax(dim=0))
    return ((points - low) / (high - low) * _GRID_STEPS).nan_to_num(0).round(), ends


def from_grid(steps: Tensor, ends: Tensor) -> Tensor:
    (low, high), share = ends, steps.double() / _GRID_STEPS
    return (low * (1 - share) + high * share).clamp(low, high)


@dataclass(frozen=True)
class Draw:
    """All that it takes to draw a random layer again, in far fewer numbers than the layer has."""

    shape: Architecture
    seed: int
    #: The vector of `Scales`, and the bound on the slopes along each input.
    scales: Tensor
    steepest: Tensor


@dataclass(frozen=True)
class Posterior:
    """Conditioned on observations at the `anchors`. On the CPU, in float64.

    An output's std is amplitude·s^power, where s is the posterior std under a prior of amplitude 1.
    """

    #: The random features. Its output weights hold the prior std of each feature's weight.
    layer: Network
    anchors: Tensor
    #: The variance of the noise in each value, and then in each derivative.
    noise: Tensor
    #: For each output.
    amplitudes: Tensor
    power: float = 1.0
    #: The anchor and the input of each derivative that is known too.
    slopes_at: Tensor = field(default_factory=no_slopes)
    #: If given, a file holds it in place of the layer, and the anchors as steps of their grid.
    draw: Draw | None = None

    def factors(self, z: Tensor) -> Tensor:
        """F, of shape (rows, any), such that FFᵀ is the covariance at an amplitude of 1."""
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
