"""The selection criterion: how good a state of a growing network is."""

import math
from dataclasses import dataclass

from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.least_squares import output_losses, residuals
from sklearn_gtnn.training.rows import Rows

# No network predicts a held-out row inside a jump, so held-out errors are capped at this quantile.
_TRIMMED_AT = 0.99
# The held-out loss is taken to exceed the training loss by at least this share, so that the prior
# never vanishes.
_LEAST_OPTIMISM = 0.01
# Stands in for a loss that has overflowed, and its inverse for one of zero.
_HUGE = 1e30


@dataclass(frozen=True)
class Assessment:
    residual: Tensor
    #: Summed over the outputs.
    loss: float
    held_out_loss: float
    #: The strength of the prior in the next round's `Penalty`.
    prior: float

    @property
    def score(self) -> float:
        """The held-out loss alone is noisy, and the training loss alone is optimistic."""
        return self.held_out_loss + self.loss


def assess(network: Network, rows: Rows, validation: Rows | None) -> Assessment:
    shape, residual = network.architecture, residuals(network, rows)
    loss = positive_total(output_losses(residual, rows))
    params_per_target = min(shape.n_params / rows.y.numel(), 1)
    # Without held-out rows, inflate the training loss, as generalised cross-validation does.
    held_out = loss * math.exp(4 * params_per_target)
    if validation is not None:
        held_out = trimmed_mean(residuals(network, validation).square().sum(1), validation.weight)
    # In a posterior, the prior weighs noise variance / n. The excess of the held-out loss stands in
    # for that variance, scaled by (p/n)² so that a small network is left free.
    optimism = min(max(held_out - loss, _LEAST_OPTIMISM * loss), shape.n_outputs)
    return Assessment(residual, loss, held_out, params_per_target**2 * optimism / len(rows))


def positive_total(losses: Tensor) -> float:
    """Their sum, safe to divide by and to compare."""
    return float(losses.sum().nan_to_num(_HUGE)) + 1 / _HUGE


def trimmed_mean(squared_errors: Tensor, weight: Tensor) -> float:
    errors = squared_errors.nan_to_num(_HUGE)
    cap = errors.kthvalue(math.ceil(_TRIMMED_AT * len(errors))).values
    return float(errors.clamp(max=cap) @ weight.flatten())
