"""Muon (Jordan et al.) on the hidden layers' matrices, and Adam on the rest."""

from typing import Any

import torch
from torch import Tensor

from sklearn_gtnn.training.solvers.adam import Adam
from sklearn_gtnn.training.solvers.adamw import AdamW, is_small

_MOMENTUM = 0.9
# The root mean square of an update, in learning rates: about Adam's, so that one rate serves both.
_STEP_SIZE = 0.3
# Two train as well as four: the singular values need only be nearer to each other.
_ITERATIONS = 2


class MuonAndAdamW(AdamW):
    """Moves each matrix along its momentum with the singular values evened out."""

    def first_state(self, parameter: Tensor, group: dict[str, Any]) -> dict[str, Tensor]:
        if not group["is_matrix"]:
            return super().first_state(parameter, group)
        return {"exp_avg": torch.zeros_like(parameter)}

    def update(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        if not group["is_matrix"]:
            return super().update(parameters, group)
        rate = float(group["lr"])
        for parameter in parameters:
            parts: Any = parameter, parameter.grad, self.state[parameter]["exp_avg"]
            matrix, gradient, momentum = (
                self.views.of(id(parameter), *parts)
                if is_small(parameter)
                else map(Tensor.detach, parts)
            )
            momentum += (1 - _MOMENTUM) * (gradient - momentum)
            direction = _orthogonalize(gradient + _MOMENTUM * (momentum - gradient))
            matrix *= 1 - rate * group["weight_decay"]
            matrix -= rate * _STEP_SIZE * max(matrix.shape[1:]) ** 0.5 * direction


class Muon(Adam):
    optimizer_class = MuonAndAdamW

    def group_options(self, name: str) -> dict[str, Any]:
        return super().group_options(name) | {"is_matrix": name.endswith("maps.weight")}


def _orthogonalize(matrices: Any) -> Any:
    """Newton–Schulz steps, with Jordan's coefficients, towards the nearest orthogonal matrices.

    They are a stack, as an array or a tensor.
    """
    if matrices.shape[1] < matrices.shape[2]:
        return _orthogonalize(matrices.swapaxes(1, 2)).swapaxes(1, 2)
    x = matrices / ((matrices * matrices).sum((1, 2))[:, None, None] ** 0.5 + 1e-20)
    for _ in range(_ITERATIONS):
        gram = x.swapaxes(1, 2) @ x
        x = 3.4445 * x + x @ (2.0315 * (gram @ gram) - 4.775 * gram)
    return x
