"""preset="auto": "function" where the training data shows next to no noise, else "table".

Noise can only be ruled out by predicting held-out rows well. Two cheap predictors try: a quadratic
through each row's neighbours, which suits dense samples of anything, and a briefly grown network,
which suits smooth functions in more dimensions.
"""

import math
from dataclasses import replace
from functools import cache

import joblib
import numpy as np
import torch
from scipy.spatial import KDTree

from sklearn_gtnn.nn import Architecture, GeneralLayer
from sklearn_gtnn.nn.neurons import Quadratic
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import moments
from sklearn_gtnn.training.greedy.allowance import Allowance
from sklearn_gtnn.training.greedy.grower import Grower, Plan, exhaust
from sklearn_gtnn.training.greedy.starts import MAX_AXES, carrier_start, fit_parabola, on_axes
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.threads import one_thread

# Errors are relative to the target's standard deviation.
_LOW_NOISE = 0.015
_MIN_ROWS, _MAX_ROWS = 20, 20_000
_MAX_INPUTS, _MAX_NEIGHBOUR_INPUTS = 24, 3
_PROBE = Architecture(n_inputs=1, neurons=(Quadratic(),) * 2, widths=(1, 1), activation="silu")

# By a hash of the data, since a search fits the same folds once for each candidate.
_verdicts: dict[str | None, bool] = {}
_MAX_VERDICTS = 1000


def choose_preset(samples: Samples, clock: Clock) -> str:
    samples = samples.thinned(_MAX_ROWS)
    x, y = (_standardized(values, samples.weight) for values in (samples.x, samples.y))
    if len(x) < _MIN_ROWS or not 0 < x.shape[1] <= _MAX_INPUTS or not y.size or np.isnan(x).any():
        return "table"
    # The table recipe holds a line, and carries it on; a grown network may bend at the edge.
    if np.abs(x @ np.linalg.lstsq(x, y, rcond=None)[0] - y).max() < 1e-6:
        return "table"
    # The probes have their own seed, so that the choice rests on the data alone.
    rng, key = np.random.default_rng(0), joblib.hash((x, y, samples.groups))
    if (is_clean := _verdicts.get(key)) is None:
        with one_thread():
            is_clean = samples.groups is None and _neighbours_agree(x, y, rng)
            groups = np.arange(len(x)) if samples.groups is None else samples.groups
            is_clean = is_clean or (
                bool(np.ptp(groups)) and _network_fits(x, y[:, :4], groups, rng, clock)
            )
        if len(_verdicts) >= _MAX_VERDICTS:
            _verdicts.clear()
        if clock.left > 0:  # a probe that was cut short says nothing about the data
            _verdicts[key] = is_clean
    return "function" if is_clean else "table"


def _standardized(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Without the constant columns."""
    mean, deviation = moments(values, weight)
    return (values - mean)[:, deviation > 0] / deviation[deviation > 0]


def _neighbours_agree(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether most rows lie on their neighbours' quadratic; those at a sharp front needn't."""
    if x.shape[1] > _MAX_NEIGHBOUR_INPUTS:
        return False
    first, second = np.triu_indices(x.shape[1] + 1)
    rows = rng.permutation(len(x))[:1000]
    neighbours = KDTree(x).query(x[rows], min(2 * len(first), len(x)))[1]
    # Among rows with equal inputs, a row needn't come first in its own list.
    order = np.argsort(neighbours == rows[:, None], axis=1, kind="stable")
    neighbours = np.take_along_axis(neighbours, order, axis=1)[:, :-1]
    offsets = np.dstack([np.ones(neighbours.shape), x[neighbours] - x[rows, None]])
    fits = np.linalg.pinv(offsets[..., first] * offsets[..., second]) @ y[neighbours]
    errors = np.abs(fits[:, 0] - y[rows]).max(axis=1)
    return bool(np.median(errors) < _LOW_NOISE and np.sqrt(np.mean(errors**2)) < 0.5)


@cache
def _parabola() -> GeneralLayer:
    like = torch.empty(0, dtype=torch.float64, device="cpu")
    return fit_parabola(_PROBE, like, Allowance(math.inf, Clock()), np.random.default_rng(0))


def _network_fits(
    x: np.ndarray, y: np.ndarray, groups: np.ndarray, rng: np.random.Generator, clock: Clock
) -> bool:
    """Whether a network gets there, given as long as its error keeps falling fast."""
    rows = Rows(torch.tensor(x), torch.tensor(y), torch.ones(1, len(x), 1, dtype=torch.float64))
    codes = np.unique(groups, return_inverse=True)[1]
    held_out = torch.tensor(rng.permutation(codes.max() + 1)[codes] < min(codes.max() / 5, 1000))
    train, validation = rows.take(~held_out).normalized(), rows.take(held_out).normalized()
    plan, allowance = (
        Plan(max_params=400 + 30 * x.shape[1], max_steps=150),
        Allowance(math.inf, Clock()),
    )
    shape = replace(_PROBE, n_inputs=x.shape[1], n_outputs=y.shape[1])
    start = on_axes(_parabola(), shape, train, plan, rng) if 1 < x.shape[1] <= MAX_AXES else None
    start = start or carrier_start(shape, train, plan, rng)
    grower = Grower(start, train, validation, plan, allowance, rng)
    work, best, n_slow = 1 + len(x) / 4000, math.inf, 0
    while clock.left > 0 and allowance.spent < 4 * work:
        exhaust(grower.round())
        error = math.sqrt(grower.verdict.held_out_loss / y.shape[1])
        # With many rows, "function" is the better recipe up to twice the noise.
        if error < _LOW_NOISE * (1 + (len(x) >= 2000)):
            return True
        # A network that is already close gets more rounds to show that it is still improving.
        n_slow = n_slow + 1 if error > 0.85 * best else 0
        best = min(best, error)
        if n_slow > (2 if best < 0.15 and allowance.spent < work else 0):
            break
    return False
