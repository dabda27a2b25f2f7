"""Fitting one random layer: its scales on a sample, then its output layer on all rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.greedy.limits import affordable_width
from sklearn_gtnn.methods.random_features.evidence import maximize_evidence
from sklearn_gtnn.methods.random_features.layer import RandomLayer, resolvable_slopes
from sklearn_gtnn.methods.random_features.observations import Observations, observe, observed_rows
from sklearn_gtnn.methods.random_features.regression import regress
from sklearn_gtnn.methods.random_features.scales import Scales
from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.pace import FLOPS
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.work import SECONDS_PER_PASS, SECONDS_PER_VALUE, WorkBudget

# The scales rest on this many observations of this many outputs, at most.
SCALE_ROWS, _SCALE_OUTPUTS = 320, 8
#: Up to so many rows, a model keeps its posterior, which grows with them.
POSTERIOR_ROWS = 600
# L-BFGS's evaluations of the evidence: so many, and one more for each input.
_STEPS = 35
# Of the time that is left, for one start.
_TIME_SHARE = 0.3
#: A wider layer is nearer to the Gaussian process that it approximates.
USUAL_WIDTH, MOST_WIDTH = 1500, 3000
_MOST_PARAMS, _MOST_ROWS, _ROWS_PER_NEURON = 200_000, 8000, 3


@dataclass(frozen=True)
class Member:
    """One layer with its scales and its output weights. On the CPU, in float64."""

    layer: RandomLayer
    vector: np.ndarray
    weights: Tensor
    #: The places of the rows that it was fitted to, its points.
    points: Tensor
    #: (points, outputs): the error with the point left out and left in; the variance expected of
    #: the first; and the part of that which is noise.
    errors: Tensor
    residuals: Tensor
    variances: Tensor
    noises: Tensor
    #: For each output.
    signals: Tensor
    #: The negative logarithm of the evidence, in the mean over the outputs that vary.
    cost: float
    #: Those of the output that knows the fewest derivatives, with their noise over the signal.
    observations: Observations
    relative_noise: Tensor


@dataclass(frozen=True)
class Task:
    """What all layers of one fit share."""

    shape: Architecture
    rows: Rows
    budget: WorkBudget
    #: Of the neurons, below 2³². A warm start draws the same ones, and so changes little.
    seed: int
    #: If the one target is a logarithm, that logarithm's unit; else 0.
    log_unit: float = 0.0

    @cached_property
    def steepest(self) -> np.ndarray:
        return resolvable_slopes(self.rows.thinned(_MOST_ROWS).x.cpu().double())

    @cached_property
    def n_observations(self) -> int:
        gradient = self.rows.gradient
        return len(self.rows) + (0 if gradient is None else int(gradient[:, 0].isfinite().sum()))

    def layer(self, width: int, index: int) -> RandomLayer:
        return RandomLayer(self.shape, width, self.steepest, (self.seed, index))

    def fit_scales(
        self,
        layer: RandomLayer,
        start: np.ndarray,
        share: float,
        pilot: Member | None,
        shift: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """In a `share` of the usual steps, with the hyperprior's mean moved by `shift`."""
        picks = torch.linspace(0, len(self._varying) - 1, _SCALE_OUTPUTS).long().unique()
        systems = observe(self.rows, SCALE_ROWS, self._tilts(pilot), self._varying[picks])
        n, (width,), n_inputs = len(systems[0]), layer.shape.widths, self.shape.n_inputs
        n_steps, clock = math.ceil(share * (_STEPS + n_inputs)), self.budget.clock.part(_TIME_SHARE)
        optimum = maximize_evidence(layer, systems, start, shift, n_steps, clock)
        flops = 4 * n * width * (n + 2 * n_inputs) + n**3
        each = 2 * SECONDS_PER_PASS + 4 * n * width * SECONDS_PER_VALUE + flops / FLOPS
        self.budget.spent += len(systems) * optimum.n_evaluations * each
        return optimum.vector

    @torch.no_grad()
    @np.errstate(all="ignore")
    def solve(self, layer: RandomLayer, vector: np.ndarray, pilot: Member | None) -> Member:
        (width,), scales, n_outputs = layer.shape.widths, Scales.of(vector), self.rows.y.shape[1]
        self.budget.spent += self.solve_cost(width)
        systems = observe(self.rows, _most_rows(width), self._tilts(pilot))
        x, least = systems[0].x, min(systems, key=len)
        weights, (signals, costs) = x.new_empty(width + 1, n_outputs), x.new_empty(2, n_outputs)
        errors, residuals, variances, noises = x.new_empty(4, len(x), n_outputs)
        for system in systems:
            design, own = system.stencil.design(partial(layer.features, scales)), system.outputs
            found = regress(design, system, scales)
            weights[:, own], signals[own], costs[own] = found.weights, found.signals, found.costs
            errors[:, own], residuals[:, own] = found.errors, found.residuals
            variances[:, own] = found.variances[:, None] * found.signals
            noises[:, own] = found.noise[: len(x), None] * found.signals
            if system is least:
                noise = found.noise
        points = observed_rows(self.rows, _most_rows(width))
        cost = float(costs[self._varying].mean().nan_to_num(math.inf))
        by_point = errors, residuals, variances, noises
        return Member(layer, vector, weights, points, *by_point, signals, cost, least, noise)

    def solve_cost(self, width: int) -> float:
        n_rows = min(self.n_observations, _most_rows(width))
        flops = 5 * (n_rows + width) * min(n_rows, width) ** 2
        return flops / FLOPS + 4 * n_rows * width * SECONDS_PER_VALUE

    def _tilts(self, pilot: Member | None) -> Tensor:
        """Noise that is added to y has a variance of 1 / y² in its logarithm.

        An earlier fit stands for y, or a row that is too high by chance would count for more.
        """
        levels = self.rows.y[:, 0].cpu().double().clone()
        if pilot is not None:
            levels[pilot.points] -= pilot.residuals[:, 0].nan_to_num(0, 0, 0)
        return -2 * self.log_unit * levels

    @cached_property
    def _varying(self) -> Tensor:
        """The outputs that do, or else the first."""
        varying = (self.rows.y != self.rows.y[0]).any(0).cpu().nonzero()[:, 0]
        return varying if len(varying) else torch.zeros(1, dtype=torch.long)


def widest(shape: Architecture) -> int:
    """Apart from the output layer, whose size the user's outputs set."""
    return min(MOST_WIDTH, affordable_width(replace(shape, n_outputs=1, n_members=1), _MOST_PARAMS))


def _most_rows(width: int) -> int:
    return min(max(_ROWS_PER_NEURON * width, USUAL_WIDTH), _MOST_ROWS)
