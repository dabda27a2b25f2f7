"""Setting the scales by the evidence: the likelihood with the output layer integrated out."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from sklearn_gtnn.methods.random_features.layer import RandomLayer, Scales, hyperprior
from sklearn_gtnn.methods.random_features.observations import Observations
from sklearn_gtnn.training.gauss_newton.matrices import factorize
from sklearn_gtnn.training.pace import Clock

#: The prior's typical slope, in deviations of the inputs.
USUAL_SLOPE = 0.4
# The noise's logarithm has further to go than the other scales, and so takes longer steps.
_NOISE_STEP = 4


@dataclass(frozen=True)
class Optimum:
    vector: Tensor
    #: The negative logarithm of the evidence times the hyperprior, but for a constant.
    cost: float
    n_evaluations: int

    @property
    def scales(self) -> Scales:
        return Scales.of(self.vector)


@torch.enable_grad()
def maximize_evidence(
    layer: RandomLayer, systems: list[Observations], start: Tensor, n_steps: int, clock: Clock
) -> Optimum:
    """By L-BFGS. Each output's amplitude has its best value throughout."""
    mean, deviation = hyperprior(layer.shape.n_inputs, USUAL_SLOPE)
    units = deviation.clamp(max=1)
    units[-1] = _NOISE_STEP
    # L-BFGS's first step has the length of 1, and its test of convergence is relative.
    size = math.sqrt(sum(system.targets.numel() for system in systems))

    def cost_and_gradient(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        variable = torch.tensor(offsets, requires_grad=True)
        vector = start + units * variable
        total = ((vector - mean) / deviation).square().sum() / 2
        for system in systems:
            total = total + _cost(layer, Scales.of(vector), system)
        (gradient,) = torch.autograd.grad(total / size, variable)
        return float(total.detach().nan_to_num(1e9, 1e9)) / size, gradient.nan_to_num(
            0, 0, 0
        ).numpy()

    def stop_in_time(_: np.ndarray) -> None:
        if clock.left <= 0:
            raise StopIteration

    # Beyond four deviations of the prior, the features overflow before they are of use.
    bounds = torch.stack([mean - 4 * deviation - start, mean + 4 * deviation - start], 1)
    result = minimize(
        cost_and_gradient,
        np.zeros(len(start)),
        jac=True,
        method="L-BFGS-B",
        bounds=(bounds / units[:, None]).tolist(),
        callback=stop_in_time,
        options={"maxfun": n_steps, "maxcor": 30, "ftol": 1e-5},
    )
    return Optimum(start + units * torch.from_numpy(result.x), result.fun * size, result.nfev)


def _cost(layer: RandomLayer, scales: Scales, system: Observations) -> Tensor:
    """Its gradient is that of the covariance K against ½(K⁻¹ - ααᵀ/amplitude²), with α = K⁻¹y."""
    design, noise = (
        system.design(partial(layer.features, scales)),
        scales.noise.exp() * system.noise,
    )
    with torch.no_grad():
        n, n_outputs = system.targets.shape
        covariance = design @ design.T
        # Above the rounding of the covariance, the cost stays smooth as the noise vanishes.
        rounding = n * torch.finfo(design.dtype).eps * covariance.diagonal()
        factor = factorize(covariance, noise + rounding)
        alpha = torch.cholesky_solve(system.targets, factor)
        variances = (alpha * system.targets).mean(0).clamp(min=1e-100)
        value = n / 2 * variances.log().sum() + n_outputs * factor.diagonal().log().sum()
        pull = n_outputs * torch.cholesky_inverse(factor) - alpha / variances @ alpha.T
        signal = pull @ design
    linear = (design * signal).sum() + pull.diagonal() @ noise / 2
    return value + linear - linear.detach()
