"""A posterior for a grown network, from how far a point is from the training rows."""

import math
from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.methods.random_features.layer import UNBOUNDED, Scales, drawn_layer, hyperprior
from sklearn_gtnn.model.posterior import MOST_ANCHORS, Draw, Posterior, from_grid, to_grid
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.neurons import Trigonometric
from sklearn_gtnn.training.rows import Rows

_WIDTH, _ROUGH_DECAY, _JITTER = 600, 1.5, 1e-9
# At nine in ten of the rows, distance adds at most this share of the errors' variance.
_USUAL_QUANTILE, _USUAL_SHARE = 0.9, 0.25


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
    width = min(_WIDTH, max(50, 100_000 // x.shape[1]))
    shape = Architecture(
        n_inputs=x.shape[1], neurons=(Trigonometric(),), widths=(width,), activation="identity"
    )
    scales = Scales.of(hyperprior(shape.n_inputs, 1)[0])
    scales = replace(
        scales,
        slopes=slopes.log(),
        decay=x.new_tensor([math.log(_ROUGH_DECAY)]),
        envelope=x.new_tensor([-9]),
    )
    draw = Draw(shape, int(rng.integers(2**32)), scales.vector, torch.full_like(slopes, UNBOUNDED))
    # Rows that are no anchors show how far a new row usually is.
    order = torch.from_numpy(rng.permutation(len(x)))
    n_anchors = min(MOST_ANCHORS // 2, math.ceil(0.9 * len(x)) - (len(x) > 1))
    anchors, others = x[order[:n_anchors]], x[order[n_anchors - len(x) :][:MOST_ANCHORS]]
    posterior = Posterior(
        drawn_layer(draw), anchors, x.new_full([n_anchors], _JITTER), x.new_ones(rows.y.shape[1])
    )
    usual = float(
        posterior.factors(others).norm(dim=1).quantile(_USUAL_QUANTILE).clamp(_JITTER, 0.5)
    )
    power = math.log(min(max(_USUAL_SHARE * variance, 1e-30), 0.1)) / 2 / math.log(usual)
    anchors = from_grid(*to_grid(x[order[: MOST_ANCHORS // 2]]))
    noise = x.new_full([len(anchors)], _JITTER)
    return replace(posterior, anchors=anchors, noise=noise, power=power, draw=draw)
