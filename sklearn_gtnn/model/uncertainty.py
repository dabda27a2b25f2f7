"""The variance of a prediction: that of the noise, and that of the fitted function (its doubt)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.model.local_noise import Profile, noise_factors
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.least_squares import with_bias

MOST_FEATURES = 512


@dataclass(frozen=True)
class Uncertainty:
    """In the network's units. The doubt comes from the first of these that the model has.

    - A `posterior`.
    - The Cholesky `factor` of the output layer's Gauss–Newton matrix: noise²·‖factor⁻¹·features‖².
    - The spread of the members.
    """

    noise: np.ndarray
    factor: np.ndarray | None
    #: noise² minus the variance of the training errors, if that is known.
    optimism: np.ndarray | None
    posterior: Posterior | None = None
    #: How the noise varies from row to row. Without any, it doesn't.
    profiles: tuple[Profile, ...] = ()

    def local_noise(self, z: Tensor, outputs: Tensor) -> Tensor:
        """(rows, outputs), on the CPU."""
        return torch.from_numpy(
            self.noise * noise_factors(self.profiles, z.numpy(), outputs.numpy())
        )

    def doubt_variance(self, network: Network, z: Tensor) -> Tensor:
        """(rows, inputs) → (rows, outputs)."""
        factors, sizes = self.doubt(network, z)
        return (factors.square().sum(2) * sizes[:, None] ** 2).T

    def doubt(self, network: Network, z: Tensor) -> tuple[Tensor, Tensor]:
        """Factors (outputs or 1, rows, any), and a size for each output.

        An output's covariance, without the noise, is size²·factors·factorsᵀ.
        """
        noise = z.new_tensor(self.noise)
        if self.posterior is not None:
            return self.posterior.factors(z)[None], self.posterior.amplitudes.to(z)
        if self.factor is not None:
            features = last_features(network, z).T
            return torch.linalg.solve_triangular(
                z.new_tensor(self.factor), features, upper=False
            ).T[None], noise
        # The noise was measured on held-out rows, so it includes the members' usual spread. Add
        # only the variance of their mean or, if greater, the spread's excess over the noise.
        outputs = network.member_outputs(z)
        spread, offsets = outputs.var(0), outputs - outputs.mean(0)
        variance = torch.maximum(spread / len(outputs), spread - noise**2)
        factors = (offsets * (variance / offsets.square().sum(0)).sqrt()).nan_to_num(0)
        return factors.permute(2, 1, 0), torch.ones_like(noise)

    def on_new_rows(self, trained: np.ndarray) -> np.ndarray:
        """The variance of errors on new rows, given that on rows which were trained on."""
        if self.optimism is None:
            return np.maximum(trained, self.noise**2)
        return trained + self.optimism


def last_features(network: Network, z: Tensor) -> Tensor:
    return with_bias(network.features(z[None])[0, :, :MOST_FEATURES])
