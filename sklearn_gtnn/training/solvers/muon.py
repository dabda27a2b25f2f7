"""Muon (Jordan et al.) on the hidden layers' matrices, and Adam on the rest."""

from typing import Any

import torch
from torch import Tensor

from sklearn_gtnn.training.solvers.adam import Adam, AdamW

_MOMENTUM = 0.9
# The root mean square of an update, in learning rates: about Adam's, so that one rate serves both.
_STEP_SIZE = 0.3
# Two train as well as four: the singular values need only be nearer to each other.
_ITERATIONS = 2


class MuonAndAdamW(AdamW):
    """Moves each matrix along its momentum with the singular values evened out."""

    def update(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        if not group["is_matrix"]:
            return super().update(parameters, group)
        for matrix in parameters:
            gradient, state, rate = matrix.grad, self.state[matrix], group["lr"]
            assert gradient is not None
            if not state:
                state["exp_avg"] = torch.zeros_like(gradient)
            momentum = state["exp_avg"].lerp_(gradient, 1 - _MOMENTUM)
            direction = _orthogonalize(gradient.lerp(momentum, _MOMENTUM))
            scale = _STEP_SIZE * max(direction.shape[1:]) ** 0.5
            matrix.mul_(1 - rate * group["weight_decay"]).sub_(direction, alpha=rate * scale)


class Muon(Adam):
    optimizer_class = MuonAndAdamW

    def group_options(self, name: str) -> dict[str, Any]:
        return super().group_options(name) | {"is_matrix": name.endswith("maps.weight")}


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
