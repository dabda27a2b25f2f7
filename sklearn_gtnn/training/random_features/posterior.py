"""The doubt that is left about a function, given where its rows lie."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.neurons import Trigonometric
from sklearn_gtnn.training.gauss_newton.least_squares import with_bias
from sklearn_gtnn.training.random_features.layer import RandomLayer, Scales, hyperprior
from sklearn_gtnn.training.random_features.observations import design_matrix, no_slopes
from sklearn_gtnn.training.rows import Rows

#: The most rows that a posterior is conditioned on.
MOST_ANCHORS = 600
_WIDTH, _ROUGH_DECAY, _JITTER = 600, 1.5, 1e-9
# At nine in ten of the rows, distance adds at most this share of the errors' variance.
_USUAL_QUANTILE, _USUAL_SHARE = 0.9, 0.25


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


@torch.no_grad()
def distance_posterior(
    network: Network, rows: Rows, variance: float, rng: np.random.Generator
) -> Posterior:
    """For a network that has none of its own, and whose errors have this variance.

    That of a rough function shows where the rows are. Its power is set so that it is slight among
    them, yet as large as the target far from them.
    """
    sample = rows.thinned(4 * MOST_ANCHORS).x
    with torch.enable_grad():
        x = sample[:: 1 + len(sample) // 256].clone().requires_grad_()
        (gradients,) = torch.autograd.grad(network(x)[:, 0].sum(), x)
    # Distance counts less along an input that hardly matters.
    x, spread = sample.cpu().double(), sample.std(0, correction=0).cpu().double() + 1e-12
    relevance = (gradients.nan_to_num(0, 0, 0).abs().mean(0).cpu() * spread + 1e-30).sqrt()
    slopes = relevance / relevance.norm() / spread * (spread > 1e-11) + 1e-30
    shape = Architecture(
        n_inputs=x.shape[1], neurons=(Trigonometric(),), widths=(1,), activation="identity"
    )
    scales = Scales.of(hyperprior(shape.n_inputs, 1)[0])
    scales = replace(
        scales,
        slopes=slopes.log(),
        decay=x.new_tensor([math.log(_ROUGH_DECAY)]),
        envelope=x.new_tensor([-9]),
    )
    width = min(_WIDTH, max(50, 100_000 // shape.n_inputs))
    layer = RandomLayer(shape, width, torch.full_like(slopes, math.inf), rng).network(
        scales, x.new_ones(width + 1, 1)
    )
    # Rows that are no anchors show how far a new row usually is.
    order = torch.from_numpy(rng.permutation(len(x)))
    n_anchors = min(MOST_ANCHORS // 2, math.ceil(0.9 * len(x)) - (len(x) > 1))
    anchors, others = x[order[:n_anchors]], x[order[n_anchors - len(x) :][:MOST_ANCHORS]]
    posterior = Posterior(
        layer, anchors, x.new_full([n_anchors], _JITTER), x.new_ones(rows.y.shape[1])
    )
    usual = float(
        posterior.factors(others).norm(dim=1).quantile(_USUAL_QUANTILE).clamp(_JITTER, 0.5)
    )
    power = math.log(min(max(_USUAL_SHARE * variance, 1e-30), 0.1)) / 2 / math.log(usual)
    anchors = x[order[: MOST_ANCHORS // 2]]
    return replace(
        posterior, anchors=anchors, noise=x.new_full([len(anchors)], _JITTER), power=power
    )
