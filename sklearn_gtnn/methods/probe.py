"""What the training data alone says about its noise, for preset and target_transform="auto".

A quick fit by random features estimates the noise, and compares the target with its logarithm.
It takes structure that a few hundred rows don't resolve for noise, so more rows get two more tests.
"""

import math
from dataclasses import dataclass, replace

import joblib
import numpy as np
import torch
from scipy.spatial import KDTree

from sklearn_gtnn.methods.greedy.grower import Grower
from sklearn_gtnn.methods.greedy.limits import Limits
from sklearn_gtnn.methods.greedy.starts import axes_start, has_axes_start, shallow_start
from sklearn_gtnn.methods.random_features import fitting
from sklearn_gtnn.model.posterior import MOST_ANCHORS
from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.nn.neurons import Quadratic, Trigonometric
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import moments
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.threads import one_thread
from sklearn_gtnn.training.work import WorkBudget

# Errors are relative to the target's standard deviation.
_LOW_NOISE = 0.03
_FEWEST_ROWS, _MOST_ROWS, _MOST_INPUTS, _MOST_OUTPUTS = 5, 20_000, 100, 4
# Categories and dates that make more features than this come with records, not with simulations.
_MOST_MIXED_INPUTS = 30
# With fewer rows for each input, a few scales can explain anything.
_ROWS_PER_INPUT = 2.5
# Few rows leave an error even without noise. It is put down to them if noise is under this share
# of it, and under this level.
_NOISE_SHARE, _MOST_SCARCE_NOISE = 0.6, 0.3
# Even from a noisy line, the scales gain up to this much log evidence for each input past these.
_CHANCE_GAIN, _FREE_INPUTS = 2.5, 4
# A curve or a surface is smoothed as a function whatever its noise, unless it has such outliers.
_CURVE_INPUTS, _OUTLIER = 2, 6
# The logarithm is taken if its log evidence is greater by the first of these for each row, or by
# the second in all and it predicts better too.
_DECISIVE, _NOTABLE = 0.7, 3
# Shares of the usual steps. On many rows, a fit with this much noise after a glance is given up.
_STEP_SHARE, _GLANCE_SHARE, _HOPELESS_NOISE = 0.7, 0.3, 0.15
# Where growth has this many times less error than random features, the structure is sharp. It
# takes the second of these if neighbouring rows have already disagreed, which suggests noise.
_SHARP_GAIN, _NOISY_SHARP_GAIN = 5, 8
_NEIGHBOUR_INPUTS, _GROWTH_INPUTS, _GROWTH_ROWS = 3, 12, 1000


@dataclass(frozen=True)
class Findings:
    is_function: bool = False
    takes_logarithm: bool = False


# By a hash of the data, since a search fits the same folds once for each candidate.
_findings: dict[str | None, Findings] = {}
_MOST_FINDINGS = 1000


def probe(samples: Samples, is_numeric: bool, clock: Clock) -> Findings:
    """`is_numeric` is False if some inputs stand for categories or dates."""
    samples = samples.thinned(_MOST_ROWS)
    if np.count_nonzero(np.ptp(samples.x, axis=0)) > (
        _MOST_INPUTS if is_numeric else _MOST_MIXED_INPUTS
    ):
        return Findings()
    varying = np.flatnonzero(np.ptp(samples.y, axis=0) > 0)
    x = _standardized(samples.x, samples.weight)
    is_enough = len(x) >= max(_FEWEST_ROWS, _ROWS_PER_INPUT * x.shape[1])
    if not (is_enough and len(varying) and x.size) or np.isnan(x).any():
        return Findings()
    y = samples.y[
        :, varying[np.unique(np.linspace(0, len(varying) - 1, _MOST_OUTPUTS).astype(int))]
    ]
    is_positive = bool((samples.y > 0).all())
    key = joblib.hash((x, y, samples.weight, samples.groups, is_numeric, is_positive))
    if (findings := _findings.get(key)) is None:
        with one_thread():
            findings = _examine(replace(samples, x=x, y=y), is_numeric, is_positive, clock)
        if len(_findings) >= _MOST_FINDINGS:
            _findings.clear()
        if clock.left > 0:  # a probe that was cut short says nothing about the data
            _findings[key] = findings
    return findings


def _examine(samples: Samples, is_numeric: bool, is_positive: bool, clock: Clock) -> Findings:
    few, (n_rows, n_inputs) = samples.thinned(fitting.SCALE_ROWS), samples.x.shape
    is_small = is_numeric and n_rows <= MOST_ANCHORS
    plain, plain_cost = _quick_fit(few, few.y, is_small, clock)
    # Over less than a decade, the logarithm is too near a line to save a hopeless fit.
    spans_decades = bool((few.y.max(0) > 10 * few.y.min(0)).any())
    if is_positive and clock.left > 0 and (is_small or spans_decades or not _is_hopeless(plain)):
        logged, cost = _quick_fit(few, np.log(few.y), is_small, clock)
        cost += np.log(few.y).sum()
        gain = (plain_cost - cost) / few.y.size
        misses = logged.errors.numpy() * moments(np.log(few.y), few.weight)[1]
        errors = few.y * np.expm1(-misses.clip(-50, 50)) / moments(few.y, few.weight)[1]
        is_better = gain > _DECISIVE or (
            gain * few.y.size > _NOTABLE and logged.weight.numpy() @ (errors**2).sum(1) < plain.loss
        )
        is_clear = _is_exact(logged) or (is_small and _beats_a_line(few, cost))
        if is_better and float(logged.noise.max()) < _LOW_NOISE and is_clear:
            return Findings(is_function=True, takes_logarithm=True)
    if _is_exact(plain):
        return Findings(is_function=True)
    if is_small:
        is_scarce = float(plain.noise.norm()) < _NOISE_SHARE * plain.loss**0.5
        is_scarce &= float(plain.noise.max()) < _MOST_SCARCE_NOISE
        is_scarce &= _beats_a_line(few, plain_cost)
        is_tame = float((plain.errors / plain.deviations).abs().max()) < _OUTLIER
        if (is_tame and n_inputs <= _CURVE_INPUTS) or (
            is_scarce and n_rows >= 2 * _ROWS_PER_INPUT * n_inputs
        ):
            return Findings(is_function=True)
    # Each test has its own seed, so that the choice rests on the data alone.
    rng, y = np.random.default_rng(0), _standardized(samples.y, samples.weight)
    has_neighbours = samples.groups is None and n_inputs <= _NEIGHBOUR_INPUTS
    if has_neighbours and _neighbours_agree(samples.x, y, rng):
        return Findings(is_function=True)
    sharp_gain = _NOISY_SHARP_GAIN if has_neighbours else _SHARP_GAIN
    goal = max(math.sqrt(min(plain.loss / y.shape[1], 1)) / sharp_gain, _LOW_NOISE)
    can_grow = n_rows >= _GROWTH_ROWS and n_inputs <= _GROWTH_INPUTS and samples.n_groups > 1
    return Findings(
        is_function=is_numeric and can_grow and _growth_fits(_rows(samples, y), goal, rng, clock)
    )


def _is_exact(fit: fitting.Fit) -> bool:
    return fit.loss < _LOW_NOISE**2 * fit.errors.shape[1]


def _is_hopeless(fit: fitting.Fit) -> bool:
    return float(fit.noise.max()) > _HOPELESS_NOISE


def _beats_a_line(samples: Samples, cost: float) -> bool:
    """Whether a fit of this cost has more evidence than a noisy line, beyond what chance gives it.

    Its own estimate of the noise can't tell: on few rows, rough features pass for noise.
    """
    y, line = samples.y, _line_cost(samples, samples.y)
    if (y > 0).all():
        line = min(line, _line_cost(samples, np.log(y)) + np.log(y).sum())
    return bool(line - cost > _CHANCE_GAIN * (samples.x.shape[1] - _FREE_INPUTS))


def _line_cost(samples: Samples, y: np.ndarray) -> float:
    """As `_quick_fit`'s, for ridge regression at its best penalty."""
    root, spreads = np.sqrt(samples.weight)[:, None], moments(y, samples.weight)[1]
    y = root * _standardized(y, samples.weight)
    axes, sizes, _ = np.linalg.svd(root * samples.x, full_matrices=False)
    along = axes.T @ y
    # The covariance's eigenvalues, at each ratio of signal to noise.
    values = 1 + np.logspace(-3, 6, 37)[:, None] * (sizes / sizes[0]) ** 2
    squares = ((y - axes @ along) ** 2).sum(0) + (1 / values) @ along**2
    volumes = np.log(values).sum(1, keepdims=True) / 2 - np.log(root).sum()
    costs = (len(y) / 2 * np.log(squares / len(y)) + volumes).sum(1)
    return costs.min() + len(y) * np.log(spreads[spreads > 0]).sum()


def _quick_fit(
    samples: Samples, y: np.ndarray, is_small: bool, clock: Clock
) -> tuple[fitting.Fit, float]:
    """With the negative logarithm of its evidence, in the units of `y`."""
    rows = _rows(samples, _standardized(y, samples.weight))
    shape = Architecture(
        n_inputs=rows.x.shape[1],
        neurons=(Trigonometric(),),
        widths=(1,),
        activation="identity",
        warped=True,
    )
    vector, width = fitting.fresh_start(shape.n_inputs, 0), fitting.search_width(shape, len(rows))
    budget = WorkBudget(math.inf, clock)
    for share in [_STEP_SHARE] if is_small else [_GLANCE_SHARE, _STEP_SHARE - _GLANCE_SHARE]:
        optimum = fitting.fit_scales(shape, rows, vector, width, 0, share, budget)
        vector, fit = optimum.vector, fitting.solve(shape, rows, optimum.vector, width, 0)
        if _is_hopeless(fit):
            break
    spreads = moments(y, samples.weight)[1]
    return fit, optimum.cost + len(y) * np.log(spreads[spreads > 0]).sum()


def _rows(samples: Samples, y: np.ndarray) -> Rows:
    groups = None if samples.groups is None else torch.tensor(samples.groups)
    weight = torch.tensor(samples.weight)[None, :, None]
    return Rows(torch.tensor(samples.x), torch.tensor(y), weight, groups=groups).normalized()


def _standardized(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Without the constant columns."""
    mean, deviation = moments(values, weight)
    return (values - mean)[:, deviation > 0] / deviation[deviation > 0]


def _neighbours_agree(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether most rows lie on their neighbours' quadratic; those at a sharp front needn't."""
    first, second = np.triu_indices(x.shape[1] + 1)
    rows = rng.permutation(len(x))[:1000]
    neighbours = KDTree(x).query(x[rows], min(2 * len(first), len(x)))[1]
    # Among rows with equal inputs, a row needn't come first in its own list.
    order = np.argsort(neighbours == rows[:, None], axis=1, kind="stable")
    neighbours = np.take_along_axis(neighbours, order, axis=1)[:, :-1]
    offsets = np.dstack([np.ones(neighbours.shape), x[neighbours] - x[rows, None]])
    fits = np.linalg.pinv(offsets[..., first] * offsets[..., second]) @ y[neighbours]
    errors = np.abs(fits[:, 0] - y[rows]).max(axis=1)
    return bool(np.median(errors) < _LOW_NOISE / 2 and np.sqrt(np.mean(errors**2)) < 0.5)


def _growth_fits(rows: Rows, goal: float, rng: np.random.Generator, clock: Clock) -> bool:
    """Whether a grown network gets there, given as long as its error keeps falling fast."""
    codes = (
        torch.arange(len(rows))
        if rows.groups is None
        else rows.groups.unique(return_inverse=True)[1]
    )
    n_parts, (n_inputs, n_outputs) = int(codes.max()) + 1, (rows.x.shape[1], rows.y.shape[1])
    held_out = torch.tensor(rng.permutation(n_parts))[codes] < min(n_parts / 5, 1000)
    train, validation = rows.take(~held_out).normalized(), rows.take(held_out).normalized()
    limits, budget = Limits(max_params=400 + 30 * n_inputs), WorkBudget(1 + len(rows) / 2500, clock)
    shape = Architecture(
        n_inputs=n_inputs,
        n_outputs=n_outputs,
        neurons=(Quadratic(),) * 2,
        widths=(1, 1),
        activation="silu",
    )
    start = axes_start if has_axes_start(shape, limits) else shallow_start
    grower = Grower(start(shape, train, limits, rng), train, validation, limits, budget, rng)
    error, was_slow = math.inf, False
    while budget.left > 0:
        grower.round(budget.total / 8)
        before, error = error, math.sqrt(grower.best.assessment.held_out_loss / n_outputs)
        is_slow = error > 0.85 * before
        # A network that is already close gets a second round to show that it still improves.
        if error < goal or (is_slow and (was_slow or error > 3 * goal)):
            break
        was_slow = is_slow
    return bool(error < goal)
