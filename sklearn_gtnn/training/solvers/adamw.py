"""Adam's update with decoupled weight decay, as `torch.optim.AdamW` makes it."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from sklearn_gtnn.training.solvers.base import LightOptimizer
from sklearn_gtnn.training.views import Views

_EPSILON = 1e-8
# Up to this many numbers, torch's overhead costs more than NumPy's extra passes.
_SMALL = 20_000
_STATE = ("step", "exp_avg", "exp_avg_sq")


def is_small(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.numel() <= _SMALL


class AdamW(LightOptimizer):
    """Without the imports that torch's optimizer class brings."""

    @cached_property
    def views(self) -> Views:
        return Views()

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        self.move()

    def move(self) -> None:
        """`step`, without the hooks that torch wraps it in, and that only callbacks use."""
        # A fit that diverges is reported as a whole.
        with np.errstate(all="ignore"):
            for group in self.param_groups:
                parameters = [p for p in group["params"] if p.grad is not None]
                for parameter in parameters:
                    if not self.state[parameter]:
                        self.state[parameter] = self.first_state(parameter, group)
                if parameters:
                    self.update(parameters, group)

    def first_state(self, parameter: Tensor, group: dict[str, Any]) -> dict[str, Tensor]:
        place = parameter.device if _is_fused(parameter) else "cpu"
        return {
            "step": torch.zeros((), dtype=torch.float32, device=place),
            "exp_avg": torch.zeros_like(parameter),
            "exp_avg_sq": torch.zeros_like(parameter),
        }

    def update(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        states = [self.state[p] for p in parameters]
        if all(map(is_small, parameters)):
            for parameter, state in zip(parameters, states, strict=True):
                tensors: Any = parameter, parameter.grad, *map(state.get, _STATE)
                _update_by_numpy(self.views.of(id(parameter), *tensors), group)
            return
        adamw(
            [p.detach() for p in parameters],
            [p.grad for p in parameters],  # type: ignore[misc]
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=_is_fused(parameters[0]),
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=_EPSILON,
            maximize=False,
        )


def _is_fused(parameter: Tensor) -> bool:
    return parameter.device.type in ("cpu", "cuda")


def _update_by_numpy(arrays: list[np.ndarray], group: dict[str, Any]) -> None:
    weights, gradient, count, mean, square = arrays
    (beta1, beta2), rate, n_steps = group["betas"], float(group["lr"]), float(count) + 1
    count[...] = n_steps
    mean += (1 - beta1) * (gradient - mean)
    square += (1 - beta2) * (gradient * gradient - square)
    if group["weight_decay"]:
        weights *= 1 - rate * group["weight_decay"]
    root = (1 - beta2**n_steps) ** 0.5
    weights -= rate * root / (1 - beta1**n_steps) * mean / (np.sqrt(square) + root * _EPSILON)
