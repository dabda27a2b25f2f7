"""Muon (Jordan et al.) on the hidden layers' matrices, and Adam on the rest."""

import torch
from torch import Tensor

from sklearn_gtnn.training.solvers.adam import Adam

_MOMENTUM = 0.9
# The root mean square of an update, in learning rates: about Adam's, so that one rate serves both.
_STEP_SIZE = 0.3
_ITERATIONS = 4


class Muon(Adam):
    """Moves each matrix along its momentum with the singular values evened out."""

    def _update(self) -> None:
        rate = self.optimizer.param_groups[0]["lr"]
        for name, layer in self.network.layers.named_modules():
            if name.endswith("maps") and (gradient := layer.weight.grad) is not None:
                state = self.optimizer.state[layer.weight]
                momentum = state.setdefault("exp_avg", torch.zeros_like(gradient))
                momentum.lerp_(gradient, 1 - _MOMENTUM)
                direction = _orthogonalize(gradient.lerp(momentum, _MOMENTUM))
                scale = _STEP_SIZE * max(direction.shape[1:]) ** 0.5
                layer.weight.detach().mul_(1 - rate * self.options.alpha).sub_(
                    direction, alpha=rate * scale
                )
                layer.weight.grad = None
        self.optimizer.step()


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Newton–Schulz steps, with Jordan's coefficients, towards the nearest orthogonal matrices."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-20)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if tall else x
