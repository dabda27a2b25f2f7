"""The penalty on a network's parameters."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sklearn_gtnn.nn import Network


def is_penalised(name: str) -> bool:
    """Whether `alpha` acts on a parameter: on matrices, but not on biases, scalars or waves."""
    return name.endswith("weight")


@dataclass(frozen=True)
class Penalty:
    """alpha·Σ weight² + prior·Σ log(1 + parameter²), for the full-batch solvers.

    The second term is a heavy-tailed prior. It keeps parameters that the data doesn't need near
    zero, yet lets a neuron become a thousand times steeper for a small price.
    """

    alpha: float = 0.0
    prior: float = 0.0

    def value(self, network: Network) -> Tensor:
        terms = [
            self.prior * p.detach().square().log1p().sum()
            + self._alpha(name) * p.detach().square().sum()
            for name, p in network.named_parameters()
        ]
        return torch.stack(terms).sum()

    def ridge(self, name: str, parameter: Tensor) -> Tensor:
        """Strengths r such that Σ r·parameter² has the penalty's gradient here, and bounds it."""
        return self._alpha(name) + self.prior / (1 + parameter.detach().square())

    def _alpha(self, name: str) -> float:
        return self.alpha if is_penalised(name) else 0.0
