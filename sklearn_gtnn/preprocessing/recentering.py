"""Corrections of the output scaler after training: for a biased mean, and for overconfidence."""

import copy
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.training.losses import Loss
from sklearn_gtnn.training.rows import Rows

# The std of a normal prior, around 1, on the factor of tempering. On six yes/no tables, the best
# factor for new rows was from 0.6 to 1.
_FACTOR_STD = 0.2


def recentered(preprocessor: Preprocessor, samples: Samples, z: torch.Tensor) -> Preprocessor:
    """With the mean prediction moved to the mean target. `z` are the network's outputs."""
    scaler, weight = copy.deepcopy(preprocessor.outputs), samples.weight
    predictions = scaler(z).numpy()
    for output in np.flatnonzero(scaler.low < scaler.high):
        mean = np.average(samples.y[:, output], weights=weight)
        shift = scaler.link.shift(mean, predictions[:, output], weight)
        scaler.center[output] += shift if np.isfinite(shift) else 0  # as where every count is 0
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
