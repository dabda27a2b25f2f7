"""How much work growth may do.

Work is counted by a model of each operation's cost, in seconds on a typical core. A fit is thus
paced in the same way on any machine, and a seed always gives the same network. Only a time limit
brings in the real clock.
"""

from dataclasses import dataclass

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import DENSE_LIMIT, Effort
from sklearn_gtnn.training.gauss_newton.matrices import GRAM_RESOLUTION
from sklearn_gtnn.training.pace import Clock

_FLOPS = 38e9
_SECONDS_PER_VALUE = 6e-9
_SECONDS_PER_PASS = 4e-4
_USUAL_EFFORT = Effort(n_factors=1, n_trials=3)


@dataclass
class Allowance:
    total: float
    clock: Clock
    spent: float = 0.0

    @classmethod
    def for_rows(cls, n_rows: int, clock: Clock) -> "Allowance":
        return cls(min(3 + n_rows / 150, 36), clock)

    @property
    def left(self) -> float:
        if self.clock.limit is None:
            return self.total - self.spent
        return self.clock.left * (self.spent + 0.05) / (self.clock.elapsed + 0.05)

    @property
    def whole(self) -> float:
        return self.left + self.spent

    @property
    def share_left(self) -> float:
        return self.left / self.whole if self.left > 0 else 0.0


def forward_cost(shape: Architecture, n_rows: float) -> float:
    n_values = sum((2 + neuron.n_maps) * width for neuron, _, width in shape.general_layers)
    per_row = n_values * _SECONDS_PER_VALUE + 4 * shape.n_params / _FLOPS
    return shape.depth / 2 * _SECONDS_PER_PASS + n_rows * per_row


def step_cost(shape: Architecture, n_rows: float, effort: Effort = _USUAL_EFFORT) -> float:
    size = min(shape.n_params, DENSE_LIMIT)
    forward = forward_cost(shape, n_rows)
    gram = n_rows * size * (size / _FLOPS + _SECONDS_PER_VALUE / 4)
    factor = size**2 * (size / 2 / _FLOPS + _SECONDS_PER_VALUE)
    trial = 1.3 * forward + n_rows * shape.widths[-1] ** 2 / _FLOPS + 2 * _SECONDS_PER_PASS
    jacobian = shape.n_outputs * (2 * forward + gram)
    return jacobian + effort.n_factors * factor + effort.n_trials * trial


def spreading_cost(shape: Architecture, n_rows: int, ridge: float) -> float:
    width = shape.widths[0]
    passes = 1 if ridge >= GRAM_RESOLUTION else 3.5
    return passes * (n_rows + width / 2) * width**2 / _FLOPS + forward_cost(shape, n_rows)


def placement_cost(shape: Architecture, n_rows: int, n_candidates: int) -> float:
    per_value = 6 * _SECONDS_PER_VALUE + 8 * max(shape.widths) / _FLOPS
    sites = 6 * len(shape.neurons) * forward_cost(shape, n_rows)
    return 0.012 * len(shape.neurons) + sites + n_rows * n_candidates * per_value
