"""Removing the bias of the predictions on the training rows, in each segment; and overconfidence.

A segment is a cluster of predictions, and most tables have one. Training leaves a bias of about 1%
of the target's std. If one segment's targets are a thousand times the others', that bias exceeds
the others' mean, so each segment gets its own shift.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.training.losses import Loss
from sklearn_gtnn.training.rows import Rows

# Rows are split at a gap of this many deviations of their predictions, with this many on each side.
_LEAST_GAP, _FEWEST_ROWS = 0.5, 8
_MOST_SEGMENTS = 8
# The std of a normal prior, around 1, on the factor of tempering. On six yes/no tables, the best
# factor for new rows was from 0.6 to 1.
_FACTOR_STD = 0.2
# Short of 1, so that rounding can't turn a level ramp into a falling one.
_STEEPEST_FALL = 0.99


def recentered(
    preprocessor: Preprocessor, samples: Samples, z: torch.Tensor, keeps_order: bool = False
) -> Preprocessor:
    """`z` are the network's outputs for the samples.

    With `keeps_order`, no ramp is so steep that a higher output would give a lower prediction.
    """
    scaler = copy.deepcopy(preprocessor.outputs)
    predictions, bounded = scaler(z).numpy(), scaler.bound(z).numpy()
    # Laid out as `OutputScaler.steps`. An unused ramp has height 0.
    steps = np.zeros((3, _MOST_SEGMENTS - 1, z.shape[1])) + np.reshape([0, 1, 0], (3, 1, 1))
    for output in np.flatnonzero(scaler.low < scaler.high):
        values, y, predicted = (each[:, output] for each in (bounded, samples.y, predictions))
        segments = _segments(values)
        shifts = [_shift(scaler, y[s], predicted[s], samples.weight[s]) for s in segments]
        scaler.center[output] += shifts[0]
        for index, height in enumerate(np.diff(shifts) / float(scaler.scale[output])):
            # The ramp spans the middle half of the gap, so rows near a segment get its shift.
            gap = values[segments[index][-1]], values[segments[index + 1][0]]
            start, end = np.interp([0.25, 0.75], [0, 1], gap)
            least = _STEEPEST_FALL * (start - end) if keeps_order else -np.inf
            steps[:, index, output] = start, end, max(height, least)
    if (is_used := steps[2].any(1)).any():
        scaler.steps = torch.from_numpy(steps[:, is_used].copy())
    return replace(preprocessor, outputs=scaler)


def tempered(
    preprocessor: Preprocessor, loss: Loss, held: Samples, outputs: torch.Tensor
) -> Preprocessor:
    """With each output's scale cut by the factor that suits the held-out rows, as in Platt scaling.

    Even a network that stopped early is too sure of itself.
    """
    if not len(held):
        return preprocessor
    scaler = copy.deepcopy(preprocessor.outputs)
    z = scaler.bound(outputs)
    y = scaler.scaled_targets(torch.from_numpy(held.y))
    rows = Rows(y, y, torch.from_numpy(held.weight / held.weight.mean())[None, :, None])
    loss, middle = loss.of(scaler, y), z.mean(0)

    def cost(factor: float, output: int) -> float:
        own = slice(output, output + 1)
        part = replace(loss, center=scaler.center[own], scale=scaler.scale[own])
        shrunk, its_rows = middle[own].lerp(z[:, own], factor), replace(rows, y=y[:, own])
        shrunk = shrunk + part.offsets(shrunk, its_rows)
        deviance = part.measure(shrunk[None], its_rows)[0] * part.scale**2
        return float(deviance) + ((factor - 1) / _FACTOR_STD) ** 2

    how = {"bounds": (0, 1), "options": {"xatol": 1e-3}}
    factors = y.new_tensor([minimize_scalar(cost, args=(i,), **how).x for i in range(y.shape[1])])
    scaler.center, scaler.scale = (
        scaler.center + (1 - factors) * scaler.scale * middle,
        factors * scaler.scale,
    )
    return replace(preprocessor, outputs=scaler)


def within_evidence(preprocessor: Preprocessor, samples: Samples) -> Preprocessor:
    """For log odds: with a yes/no output bounded as if one more light row had the mean outcome.

    A network that separates its rows would otherwise be certain of every new one.
    """
    scaler, y = copy.deepcopy(preprocessor.outputs), samples.y
    share = samples.weight.min() / (samples.weight.sum() + samples.weight.min())
    mean = scaler.link.inverse(scaler.center)
    low, high = (
        scaler.standardize(scaler.link(mean.lerp(0 * mean + k, 1 - share))) for k in (0, 1)
    )
    is_yes_no = torch.from_numpy(((y == 0) | (y == 1)).all(0))
    scaler.low = scaler.low.maximum(low).where(is_yes_no, scaler.low)
    scaler.high = scaler.high.minimum(high).where(is_yes_no, scaler.high)
    return replace(preprocessor, outputs=scaler)


def _segments(values: np.ndarray) -> list[np.ndarray]:
    """The rows of each cluster, from the lowest value to the highest."""
    whole, pending = list[np.ndarray](), [np.argsort(values, kind="stable")]
    while pending:
        rows = pending.pop(0)
        gaps = np.diff(values[rows[_FEWEST_ROWS - 1 : len(rows) - _FEWEST_ROWS + 1]])
        has_room = len(whole) + len(pending) + 1 < _MOST_SEGMENTS and len(rows) >= 2 * _FEWEST_ROWS
        # Equal rows' predictions can differ by rounding.
        if has_room and gaps.max() > max(_LEAST_GAP * values[rows].std(), 1e-6):
            pending += np.split(rows, [gaps.argmax() + _FEWEST_ROWS])
        else:
            whole.append(rows)
    return sorted(whole, key=lambda rows: values[rows[0]])


def _shift(scaler: OutputScaler, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
    """What to add on the link's scale, to make the mean prediction the mean target."""
    shift = scaler.link.shift(np.average(y, weights=weight), predicted, weight)
    return shift if np.isfinite(shift) else 0.0  # as where every count is 0
