"""How good a state of a growing network is."""

import math
from dataclasses import dataclass

from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.least_squares import output_losses, residuals
from sklearn_gtnn.training.rows import Rows


@dataclass(frozen=True)
class Verdict:
    """`score` is the held-out error plus the training error, raised for the parameters spent.

    Each covers for the other: held-out rows are few, and training rows flatter.
    """

    residual: Tensor
    #: For each output, and their sum.
    losses: Tensor
    loss: float
    held_out_loss: float
    score: float
    #: The strength of the prior in the next round's `Penalty`.
    prior: float


def judge(network: Network, rows: Rows, validation: Rows | None, n_untuned: int) -> Verdict:
    """`n_untuned` parameters were placed but never fitted, and aren't charged for."""
    shape, residual = network.architecture, residuals(network, rows)
    losses = output_losses(residual, rows)
    loss = held_out = positive_total(losses)
    # Parameters are charged for, in the score and by the prior, as they crowd the rows. The charge
    # is all but waived while held-out rows do as well as the others: a long train of waves needs
    # many neurons, each of which gains little.
    crowding = (shape.n_params - n_untuned) / rows.y.numel()
    doubt, strength = 1.0, min(crowding**2, 1)
    if validation is not None:
        held_out = _trimmed_loss(network, validation)
        gap, doubt = max(held_out / loss - 1, 0), min(1, 100 / len(validation))
        doubt = max(min(doubt, 0.1), doubt * min(2 * gap, 1))
        strength = max(min(strength, 0.003), strength * min(gap / 2, 1) ** 2)
    score = held_out + loss * (1 + doubt * math.expm1(4 * min(crowding, 1)))
    # At full strength, the prior weighs as in a posterior whose noise is the present error.
    noise = min((held_out + loss * (1 + 4 * crowding)) / 2, shape.n_outputs)
    return Verdict(residual, losses, loss, held_out, score, strength * noise / len(rows))


def positive_total(losses: Tensor) -> float:
    """Their sum, safe to divide by and to compare."""
    return float(losses.sum().nan_to_num(1e30)) + 1e-30


def _trimmed_loss(network: Network, rows: Rows) -> float:
    # No network predicts a held-out row inside a jump; a few such rows mustn't hide progress.
    errors = residuals(network, rows).square().sum(1).nan_to_num(1e30)
    cap = errors.kthvalue(math.ceil(0.99 * len(errors))).values
    return float(errors.clamp(max=cap) @ rows.weight.flatten())
