"""The variance of a prediction: that of the noise, and that of the fitted function (its doubt)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.model.evaluation import ChunkedNetwork
from sklearn_gtnn.model.local_noise import Profile, noise_factors
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.nn.scaling import Stages


@dataclass(frozen=True, kw_only=True)
class Uncertainty:
    """In the network's units.

    Where a method takes `beyond`, that is how far each feature lies past the point where it levels
    off, in units of the scaler's reach.
    """

    #: The std of each output's noise, and of the doubt that remains even at the rows.
    noise: np.ndarray
    misfit: np.ndarray
    #: How both vary from row to row. Without any, they don't.
    profiles: tuple[Profile, ...] = ()
    #: The doubt that grows away from the rows.
    posterior: Posterior
    #: If the network's members are those of the posterior, the factor on their own variance.
    spread: np.ndarray | None = None
    #: L (outputs, any), such that LLᵀ holds the correlations between different outputs' errors.
    loadings: np.ndarray | None = None
    #: The variance of errors on new rows less that of the training errors, or None if its
    #: posterior is its own.
    optimism: np.ndarray | None = None
    #: (2, outputs): the least and the greatest training target, in the user's units. Calibration
    #: always ends by setting it.
    target_range: np.ndarray | None = None

    @property
    def error(self) -> np.ndarray:
        """The std of each output's error among the rows."""
        return np.hypot(self.noise, self.misfit)

    def local(self, deviations: np.ndarray, stages: Stages) -> Tensor:
        """The noise or the misfit at these rows."""
        factors = noise_factors(self.profiles, stages.inputs.numpy(), stages.outputs.numpy())
        return torch.from_numpy(deviations * factors)

    def doubt_variance(self, module: ChunkedNetwork, stages: Stages, beyond: Tensor) -> Tensor:
        """(rows, outputs)."""
        variance = self.posterior.std(_unbounded(module, stages, beyond)).square()
        if self.spread is not None:
            members = module.network.member_outputs
            between = module.evaluate(lambda z: members(z).var(0, correction=0), stages.inputs)
            variance += between * torch.from_numpy(self.spread)
        return variance + self.local(self.misfit, stages).square()

    def doubt_factors(self, module: ChunkedNetwork, stages: Stages, beyond: Tensor) -> Tensor:
        """F (outputs or 1, rows, any). The cosine between two of its rows is their correlation."""
        return self.posterior.factors(_unbounded(module, stages, beyond))[None]

    def limited(self, doubt: Tensor, span: Tensor, beyond: Tensor) -> Tensor:
        """No std exceeds the `span` of the predictions."""
        return doubt.minimum(span)

    def normals(self, rng: np.random.RandomState, *shape: int) -> Tensor:
        """(outputs, *shape): standard normal, and correlated between outputs as the errors are."""
        own = rng.standard_normal((len(self.noise), *shape))
        if (loadings := self.loadings) is not None:
            own *= np.sqrt((1 - np.square(loadings).sum(1)).clip(0)).reshape(-1, *[1] * len(shape))
            own += np.tensordot(loadings, rng.standard_normal((loadings.shape[1], *shape)), 1)
        return torch.from_numpy(own)


def _unbounded(module: ChunkedNetwork, stages: Stages, beyond: Tensor) -> Tensor:
    """The network's inputs, which go on like a logarithm where the network's own level off."""
    beyond = beyond.clamp(-1e8, 1e8)
    further = module.inputs.reach * (beyond.asinh() - beyond / (1 + beyond**2).sqrt())
    z = stages.inputs + torch.nn.functional.pad(further, (0, len(module.inputs.flagged)))
    # Past the training dates, the doubt is measured as drift.
    return z if module.trend_range is None else z.clamp(*module.trend_range)
