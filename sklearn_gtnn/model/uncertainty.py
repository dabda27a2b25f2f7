"""The variance of a prediction: noise, and the model's own doubt."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.preprocessing.scaling import quantiles
from sklearn_gtnn.training.gauss_newton.least_squares import with_bias
from sklearn_gtnn.training.gauss_newton.matrices import factorize
from sklearn_gtnn.training.rows import Rows, Split

_MAX_ROWS = 4000
_MAX_FEATURES = 512
# ±1.645 deviations hold 90% of a normal variable, and are made to hold 90% of held-out errors.
_COVERAGE, _DEVIATIONS = 0.9, 1.645
# Fewer errors than this have no such quantile.
_FEW_ERRORS = 10


@dataclass(frozen=True)
class Uncertainty:
    """In the network's units, the variance is noise²·(1 + leverage), or noise² + members' spread.

    The leverage is for a single network: ‖factor⁻¹·features‖², where `factor` is the Cholesky
    factor of the output layer's Gauss–Newton matrix.
    """

    noise: np.ndarray
    factor: np.ndarray | None
    #: What the training errors' variance falls short of noise² by, if that is known.
    optimism: np.ndarray | None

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

    def expected_arrays(self, shape: Architecture) -> list[tuple[str, Any, tuple[int, ...]]]:
        """The name, the values and the right shape of each."""
        size = min(shape.widths[-1], _MAX_FEATURES) + 1
        arrays: list[tuple[str, Any, tuple[int, ...]]] = [
            ("the noise", self.noise, (shape.n_outputs,))
        ]
        if shape.n_members == 1:
            arrays.append(("the factor", self.factor, (size, size)))
        if self.optimism is not None:
            arrays.append(("the optimism", self.optimism, (shape.n_outputs,)))
        return arrays

    def on_new_rows(self, trained: np.ndarray) -> np.ndarray:
        """The variance of errors on new rows, given that on rows which were trained on."""
        if self.optimism is None:
            return np.maximum(trained, self.noise**2)
        return trained + self.optimism


@torch.no_grad()
def calibrate(
    network: Network, split: Split, held_out_errors: Tensor | None, earlier: Uncertainty | None
) -> Uncertainty:
    """Set the noise from errors on rows that the network has never trained on.

    `held_out_errors` are for a network that has trained on the validation rows since. For want
    of such rows, the noise follows the training errors, and what an `earlier` fit knew.
    """
    trained = _training_variance(network, split.train)
    variance = trained if earlier is None else earlier.on_new_rows(trained)
    if (rows := split.validation) is not None:
        weight = rows.weight if split.is_fresh is None else rows.weight * split.is_fresh
        if n_fresh := int((weight > 0).sum()) / rows.team:
            errors = held_out_errors
            if errors is None:
                errors = rows.team_means(rows.outputs_of(network)) - rows.y
            share = 1 if earlier is None else min(1, n_fresh / (2 * _FEW_ERRORS))
            variance = share * _variance(errors, weight) + (1 - share) * variance
    gram = _gram(network, split.train, len(split.train))
    return Uncertainty(np.sqrt(variance), _factor(gram, variance), (variance - trained).clip(0))


@torch.no_grad()
def recalibrate(
    earlier: Uncertainty, network: Network, rows: Rows, seen: float, share: float, n_rows: int
) -> Uncertainty:
    """Move by a `share` towards what a batch shows. A part of it, `seen`, was fitted before."""
    trained = _training_variance(network, rows)
    variance = seen * earlier.on_new_rows(trained) + (1 - seen) * trained
    variance = share * variance + (1 - share) * earlier.noise**2
    if (gram := _gram(network, rows, n_rows)) is not None and earlier.factor is not None:
        factor = torch.from_numpy(earlier.factor)
        gram = share * gram + (1 - share) * factor @ factor.T
    return Uncertainty(np.sqrt(variance), _factor(gram, share * variance), earlier.optimism)


def _training_variance(network: Network, rows: Rows) -> np.ndarray:
    rows = rows.thinned(min(_MAX_ROWS, 4 * network.chunk_rows))
    errors = rows.outputs_of(network).mean(0, keepdim=True) - rows.y
    return _variance(errors, rows.weight.mean(0, keepdim=True))


def _variance(errors: Tensor, weights: Tensor) -> np.ndarray:
    """That of the normal variable whose central interval holds as many of the errors."""
    weight = weights.flatten().cpu().double().numpy()
    sizes, weight = (
        errors.abs().flatten(0, 1).cpu().double().numpy()[weight > 0],
        weight[weight > 0],
    )
    if len(sizes) < _FEW_ERRORS:
        return np.average(sizes**2, axis=0, weights=weight)
    return (quantiles(sizes, weight, [_COVERAGE])[0] / _DEVIATIONS) ** 2


def _gram(network: Network, rows: Rows, n_rows: int) -> Tensor | None:
    """For a single network, as if there were `n_rows` like these."""
    if len(rows.weight) > 1:
        return None
    rows = rows.thinned(_MAX_ROWS)
    features = torch.cat([_features(network, x) for x in rows.x.split(network.chunk_rows)])
    features = (features * (rows.weight[0] * n_rows).sqrt()).cpu().double()
    return features.T @ features


def _factor(gram: Tensor | None, variance: np.ndarray) -> np.ndarray | None:
    # The ridge is a prior of unit size on the output weights.
    return None if gram is None else factorize(gram, float(variance.mean()) + 1e-30).numpy()


def _features(network: Network, z: Tensor) -> Tensor:
    features = network.features(z[None])[0, :, :_MAX_FEATURES]
    return with_bias(features)
