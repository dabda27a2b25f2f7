"""The standard deviation of a prediction: noise, the model's doubt, and distance from the data."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.scaling import quantiles
from sklearn_gtnn.training.gauss_newton.least_squares import with_bias
from sklearn_gtnn.training.gauss_newton.matrices import factorize
from sklearn_gtnn.training.rows import Rows

_MAX_ROWS = 4000
_MAX_FEATURES = 512
# ±1.645 deviations hold 90% of a normal variable, and are made to hold 90% of held-out errors.
_COVERAGE, _DEVIATIONS = 0.9, 1.645


@dataclass(frozen=True)
class Uncertainty:
    """In the network's units, the variance is noise²·(1 + leverage), or noise² + members' spread.

    The leverage is for a single network: ‖factor⁻¹·features‖², where `factor` is the Cholesky
    factor of the output layer's Gauss–Newton matrix.
    """

    noise: np.ndarray
    factor: np.ndarray | None

    def variance(self, network: Network, z: Tensor) -> Tensor:
        """(rows, inputs) → (rows, outputs)."""
        noise = z.new_tensor(self.noise) ** 2
        if self.factor is None:
            # Held-out errors already hold the members' usual spread; only an unusual one adds much.
            outputs = network.member_outputs(z)
            spread = outputs.var(0)
            return noise + torch.maximum(spread / len(outputs), spread - noise)
        whitened = torch.linalg.solve_triangular(
            z.new_tensor(self.factor), _features(network, z).T, upper=False
        )
        return noise * (1 + whitened.square().sum(0)[:, None])


@torch.no_grad()
def calibrate(
    network: Network, rows: Rows, validation: Rows | None, held_out_losses: Tensor | None
) -> Uncertainty:
    """Set the noise from held-out errors, or failing those from the training errors.

    `held_out_losses` stand in for validation rows that have since been trained on.
    """
    n_rows, sample = len(rows), rows.thinned(_MAX_ROWS)
    judged = (
        sample
        if validation is None or held_out_losses is not None
        else validation.thinned(_MAX_ROWS)
    )
    chunks = judged.chunks(network.chunk_rows)
    errors = torch.cat(
        [chunk.team_means(network.member_outputs(chunk.x)) - chunk.y for chunk in chunks], 1
    )
    weight = judged.weight.flatten().cpu().double().numpy()
    sizes = errors.abs().flatten(0, 1).cpu().double().numpy()[weight > 0]
    noise = quantiles(sizes, weight[weight > 0], [_COVERAGE])[0] / _DEVIATIONS
    if held_out_losses is not None:
        optimism = held_out_losses / (errors.square() * judged.weight).sum((0, 1))
        noise = noise * optimism.nan_to_num(1, 1).clamp(min=1).sqrt().cpu().numpy()
    uncertainty = Uncertainty(noise, None)
    if len(rows.weight) > 1:
        return uncertainty
    features = torch.cat([_features(network, x) for x in sample.x.split(network.chunk_rows)])
    features = (features * (sample.weight[0] * n_rows).sqrt()).cpu().double()
    # The ridge is a prior of unit size on the output weights.
    factor = factorize(features.T @ features, float(np.mean(noise**2)) + 1e-30)
    return replace(uncertainty, factor=factor.numpy())


def _features(network: Network, z: Tensor) -> Tensor:
    features = network.features(z[None])[0, :, :_MAX_FEATURES]
    return with_bias(features)
