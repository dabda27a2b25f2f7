"""Fitting a random layer: the scales from several starts, then the output layer on all rows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.greedy.limits import affordable_width
from sklearn_gtnn.methods.random_features.evidence import USUAL_SLOPE, Optimum, maximize_evidence
from sklearn_gtnn.methods.random_features.layer import (
    RandomLayer,
    Scales,
    drawn_layer,
    hyperprior,
    resolvable_slopes,
)
from sklearn_gtnn.methods.random_features.observations import observe, observed_rows
from sklearn_gtnn.methods.random_features.regression import regress
from sklearn_gtnn.model.posterior import MOST_ANCHORS, Draw, Posterior, from_grid, to_grid
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.training.pace import FLOPS
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.work import SECONDS_PER_PASS, SECONDS_PER_VALUE, WorkBudget

# The scales rest on this many observations of this many outputs, at most.
SCALE_ROWS, _SCALE_OUTPUTS = 320, 8
# They are found on a layer of at least this width, and this many neurons for each input.
_SEARCH_WIDTH, _SEARCH_WIDTH_PER_INPUT = 500, 30
# L-BFGS's evaluations of the evidence: so many, and one more for each input.
_STEPS = 35
# Of the time that is left, for one start.
_TIME_SHARE = 0.3
# Each start is steeper or gentler than the prior's mean by one of these factors, in turn.
_START_SLOPES = (1, 2.5, 0.4, 8)
#: A wider layer is nearer to the Gaussian process that it approximates.
USUAL_WIDTH, MOST_WIDTH = 1500, 3000
_MOST_PARAMS, _MOST_ROWS, _ROWS_PER_NEURON = 200_000, 8000, 3


@dataclass(frozen=True)
class Fit:
    """On the CPU, in float64."""

    network: Network
    vector: Tensor
    #: (points, outputs): each point's error with it left out, and the deviation expected of that.
    errors: Tensor
    deviations: Tensor
    #: Of the points, summing to 1.
    weight: Tensor
    #: The noise's deviation in each output.
    noise: Tensor
    #: None if the rows are too many.
    posterior: Posterior | None
    #: (rows, outputs): how far a row's prediction moves if it is left out; 0 if it wasn't fitted.
    left_out_shifts: Tensor
    #: What a narrower network, which imitates the fitted one, adds to the loss.
    imitation_loss: float = 0.0

    @property
    def loss(self) -> float:
        """The leave-one-out estimate."""
        return (
            float((self.weight @ self.errors.square()).sum().nan_to_num(math.inf))
            + self.imitation_loss
        )


def widest(shape: Architecture) -> int:
    """Apart from the output layer, whose size the user's outputs set."""
    return min(MOST_WIDTH, affordable_width(replace(shape, n_outputs=1), _MOST_PARAMS))


def fresh_start(n_inputs: int, index: int) -> Tensor:
    return hyperprior(n_inputs, USUAL_SLOPE * _START_SLOPES[index % len(_START_SLOPES)])[0]


def search_width(shape: Architecture, n_rows: int) -> int:
    wanted = max(
        _SEARCH_WIDTH, 2 * min(n_rows, SCALE_ROWS), _SEARCH_WIDTH_PER_INPUT * shape.n_inputs
    )
    return min(wanted, widest(shape))


def fit_scales(
    shape: Architecture,
    rows: Rows,
    start: Tensor,
    width: int,
    seed: int,
    share: float,
    budget: WorkBudget,
) -> Optimum:
    """For the neurons that `width` and `seed` give, in a `share` of the usual steps."""
    varying = (rows.y != rows.y[0]).any(0).cpu().nonzero()[:, 0]
    varying = varying if len(varying) else torch.zeros(1, dtype=torch.long)
    outputs = varying[torch.linspace(0, len(varying) - 1, _SCALE_OUTPUTS).long().unique()]
    systems, n_steps = (
        observe(rows, SCALE_ROWS, outputs),
        math.ceil(share * (_STEPS + shape.n_inputs)),
    )
    layer, n = _layer(shape, rows, width, seed), len(systems[0])
    optimum = maximize_evidence(layer, systems, start, n_steps, budget.clock.part(_TIME_SHARE))
    flops = 4 * n * width * (n + 2 * shape.n_inputs) + n**3
    each = 4 * SECONDS_PER_PASS + 4 * n * width * SECONDS_PER_VALUE + flops / FLOPS
    budget.spent += len(systems) * optimum.n_evaluations * each
    return optimum


def solve_cost(n_rows: int, width: int) -> float:
    n_rows = min(n_rows, _most_rows(width))
    return (
        5 * (n_rows + width) * min(n_rows, width) ** 2 / FLOPS
        + 4 * n_rows * width * SECONDS_PER_VALUE
    )


@torch.no_grad()
def solve(shape: Architecture, rows: Rows, vector: Tensor, width: int, seed: int) -> Fit:
    layer, scales = (
        _layer(shape, rows, width, seed),
        Scales.of(vector),
    )
    systems, noise = observe(rows, _most_rows(width)), float(scales.noise.exp())
    x, n_outputs = systems[0].x, rows.y.shape[1]
    weights, amplitudes = x.new_empty(width + 1, n_outputs), x.new_empty(n_outputs)
    errors, residuals, deviations = x.new_empty(3, len(x), n_outputs)
    for system in systems:
        found, own = (
            regress(system.design(partial(layer.features, scales)), system, noise),
            system.outputs,
        )
        weights[:, own], errors[:, own], amplitudes[own] = (
            found.weights,
            found.errors,
            found.amplitudes,
        )
        residuals[:, own] = found.residuals
        deviations[:, own] = found.variances.sqrt()[:, None] * found.amplitudes
    shares, posterior = systems[0].noise[: len(x)], None
    # Where the outputs know different derivatives, it takes those of the one that knows fewest.
    least = min(systems, key=len)
    if len(rows) == len(x) <= MOST_ANCHORS and len(least) <= MOST_WIDTH:
        prior = layer.network(scales, torch.ones_like(weights[:, :1]))
        posterior = Posterior(prior, x, noise * least.noise, amplitudes, slopes_at=least.slopes_at)
    weight = 1 / shares / (1 / shares).sum()
    shifts = x.new_zeros(len(rows), n_outputs)
    shifts[observed_rows(rows, _most_rows(width))] = residuals - errors
    return Fit(
        layer.network(scales, weights),
        vector,
        errors,
        deviations,
        weight,
        noise**0.5 * amplitudes,
        posterior,
        shifts,
    )


def compact_posterior(fit: Fit, seed: int) -> Posterior | None:
    """The fit's posterior in a few kilobytes: on another draw of the same prior, and rounded."""
    if (own := fit.posterior) is None:
        return None
    draw = Draw(own.layer.architecture, seed % 2**32, fit.vector, resolvable_slopes(own.anchors))
    return replace(
        own,
        layer=drawn_layer(draw),
        draw=draw,
        anchors=from_grid(*to_grid(own.anchors)),
        # Eight bits are plenty for a variance, and the zeros after them compress.
        noise=own.noise.clamp(1e-37, 1e38).bfloat16().double(),
    )


def _most_rows(width: int) -> int:
    return min(max(_ROWS_PER_NEURON * width, USUAL_WIDTH), _MOST_ROWS)


def _layer(shape: Architecture, rows: Rows, width: int, seed: int) -> RandomLayer:
    steepest = resolvable_slopes(rows.thinned(_MOST_ROWS).x.cpu().double())
    return RandomLayer(shape, width, steepest, np.random.default_rng(seed))
