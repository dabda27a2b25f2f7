"""What the skorch net asks of a solver."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.pace import Clock, StopReason
from sklearn_gtnn.training.rows import Batches, Rows

#: Each output's loss, summed over members, and the members' outputs if the step has them.
Step = tuple[Tensor, Tensor | None]
Hook = Callable[[], None] | None

# In deviations of the target.
_SUSPECT_PULL = 0.5


class StandIn(torch.optim.Optimizer):
    """What skorch holds where a solver moves the weights itself."""

    def __init__(self) -> None:
        super().__init__([{"params": []}], {})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        # torch's own version imports its compiler, which takes seconds.
        self.param_groups.append(param_group | {"lr": 1.0})

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Nothing; a learning-rate scheduler only checks that it was called."""


@dataclass(kw_only=True, eq=False)
class Solver:
    """One way of taking training steps. By default, each step sees all rows.

    Targets outside the `fences`, a lower and an upper bound for each output, are suspect: such a
    row's pull on the fit is capped. A real extreme is still learned, and a wild one does no harm.
    """

    rng: np.random.Generator
    alpha: float = 0.0
    fences: tuple[Tensor, Tensor] | None = None
    #: Set by a solver that has nothing left to do; the fit ends with that epoch.
    stop_reason: StopReason | None = None

    def attach(self, network: Network) -> torch.optim.Optimizer:
        """Take on a network, and return the optimizer that skorch and its callbacks see."""
        self.network = network
        self.optimizer = self.make_optimizer()
        return self.optimizer

    def make_optimizer(self) -> torch.optim.Optimizer:
        return StandIn()

    def begin(self, rows: Rows, validation: Rows | None, clock: Clock) -> None:
        """Called before the first step."""
        self.clock = clock

    def batches(self, rows: Rows) -> Batches:
        return Batches(rows, None)

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
        raise NotImplementedError

    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each output's loss, and the gradient of half their sum by `outputs`."""
        errors = pulls = outputs - rows.y
        if self.fences is not None:
            trusted = rows.y == rows.y.clamp(*self.fences)
            pulls = errors.where(trusted, errors.clamp(-_SUSPECT_PULL, _SUSPECT_PULL))
        signal = pulls * rows.weight
        return (errors * signal).sum((0, 1)), signal

    def backpropagate(self, rows: Rows, chunk_rows: int) -> Step:
        """Add the gradient of half the loss to the parameters, `chunk_rows` rows at a time."""
        if len(rows) > chunk_rows:
            steps = [self.backpropagate(chunk, chunk_rows) for chunk in rows.chunks(chunk_rows)]
            return torch.stack([losses for losses, _ in steps]).sum(0), None
        outputs = self.network.member_outputs(rows.x)
        values = outputs.detach()
        losses, signal = self.measure(values, rows)
        outputs.backward(signal)
        return losses, values

    def current_best(self) -> AbstractContextManager:
        """Within it, the network holds the weights that `finish` would leave."""
        return nullcontext()

    def finish(self) -> None:
        """Called after the last step."""

    def get_state(self) -> dict[str, Any]:
        """What training needs to go on later, as plain values and arrays."""
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Go on from `get_state`."""
