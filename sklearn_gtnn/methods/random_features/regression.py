"""Bayesian linear regression on the features, with its leave-one-out errors.

QR keeps the digits that a Gram matrix would lose. It works on the shorter side of the design.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from sklearn_gtnn.methods.random_features.observations import Observations

# Below this, a noise variance is the rounding of the features themselves.
_LEAST_NOISE = 1e-24


@dataclass(frozen=True)
class Regression:
    #: (features, outputs).
    weights: Tensor
    #: (points, outputs): the error at each point with it, or its group, left out.
    errors: Tensor
    #: (points, outputs): the error at each point with it left in.
    residuals: Tensor
    #: (points,): the variance that the model expects of that error, at an amplitude of 1.
    variances: Tensor
    #: (outputs,): the most likely amplitude.
    amplitudes: Tensor


def regress(design: Tensor, system: Observations, noise: float) -> Regression:
    root = (max(noise, _LEAST_NOISE) * system.noise).sqrt()[:, None]
    design, targets = design / root, system.targets / root
    n, width = design.shape
    # `precision` is the inverse of the covariance I + design·designᵀ.
    if n <= width:
        basis, triangle = torch.linalg.qr(torch.cat([design.T, torch.eye(n, dtype=design.dtype)]))
        half = torch.linalg.solve_triangular(triangle.T, targets, upper=False)
        weights, alpha = (basis @ half).split([width, n])

        def precision(block: Tensor) -> Tensor:
            return basis[width + block] @ basis[width + block].T

        diagonal = basis[width:].square().sum(1)
    else:
        basis, triangle = torch.linalg.qr(torch.cat([design, torch.eye(width, dtype=design.dtype)]))
        basis = basis[:n]
        half = basis.T @ targets
        weights, alpha = (
            torch.linalg.solve_triangular(triangle, half, upper=True),
            targets - basis @ half,
        )

        def precision(block: Tensor) -> Tensor:
            return torch.eye(len(block), dtype=design.dtype) - basis[block] @ basis[block].T

        diagonal = (1 - basis.square().sum(1)).clamp(min=torch.finfo(design.dtype).eps)
    errors, variances = alpha / diagonal[:, None], 1 / diagonal
    if system.blocks is not None:
        for block in system.blocks.argsort(stable=True).split(
            system.blocks.unique(return_counts=True)[1].tolist()
        ):
            covariance = torch.linalg.pinv(precision(block), hermitian=True, rtol=1e-15)
            errors[block], variances[block] = covariance @ alpha[block], covariance.diagonal()
    amplitudes = ((weights.square().sum(0) + alpha.square().sum(0)) / n).sqrt()
    points = len(system.x)
    return Regression(
        weights,
        (errors * root)[:points],
        (alpha * root)[:points],
        (variances * root[:, 0] ** 2)[:points],
        amplitudes,
    )
