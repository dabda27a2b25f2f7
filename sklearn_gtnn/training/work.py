"""How much work a fit may do.

Work is counted by a model of each operation's cost, in seconds on a typical core. A fit is thus
paced in the same way on any machine, and a seed always gives the same network. Only a time limit
brings in the real clock.
"""

from dataclasses import dataclass

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import DENSE_LIMIT, StepCounts
from sklearn_gtnn.training.pace import FLOPS, Clock

# Measured: an elementwise operation on one number, and the overhead of one pass through a layer.
SECONDS_PER_VALUE, SECONDS_PER_PASS = 6e-9, 4e-4
# The work at effort=1 rises as the root of the rows, since more of them resolve more detail.
_LEAST_WORK, _WORK_PER_ROOT, _MOST_WORK = 0.8, 0.09, 20
# Until this much is spent, too little is known to say how fast this machine is.
_SETTLING_WORK = 0.05
_USUAL_STEP = StepCounts(n_factors=1, n_trials=2)


@dataclass
class WorkBudget:
    total: float
    clock: Clock
    spent: float = 0.0
    #: The budget that this one is a part of.
    parent: "WorkBudget | None" = None

    @classmethod
    def for_rows(cls, n_rows: int, effort: float, clock: Clock) -> "WorkBudget":
        return cls(effort * min(_LEAST_WORK + _WORK_PER_ROOT * n_rows**0.5, _MOST_WORK), clock)

    def part(self, work: float) -> "WorkBudget":
        """A budget for one stage, whose spending counts against this one too."""
        return WorkBudget(work, self.clock, parent=self)

    def spend(self, work: float) -> None:
        self.spent += work
        if self.parent:
            self.parent.spend(work)

    @property
    def left(self) -> float:
        return min(self.total - self.spent, self.parent.left if self.parent else self._affordable)

    @property
    def whole(self) -> float:
        return self.left + self.spent

    @property
    def is_short_of_time(self) -> bool:
        return self._affordable < self.total - self.spent

    @property
    def _affordable(self) -> float:
        speed = (self.spent + _SETTLING_WORK) / (self.clock.elapsed + _SETTLING_WORK)
        return self.clock.left * speed


def forward_cost(shape: Architecture, n_rows: float) -> float:
    n_values = sum((2 + neuron.n_maps) * width for neuron, _, width in shape.general_layers)
    per_row = n_values * SECONDS_PER_VALUE + 4 * shape.n_params / FLOPS
    return shape.depth / 2 * SECONDS_PER_PASS + n_rows * per_row


def step_cost(shape: Architecture, n_rows: float, counts: StepCounts = _USUAL_STEP) -> float:
    """One step of Levenberg–Marquardt."""
    size, forward = min(shape.n_params, DENSE_LIMIT), forward_cost(shape, n_rows)
    gram = n_rows * size * (size / FLOPS + SECONDS_PER_VALUE / 4)
    factor = size**2 * (size / 2 / FLOPS + SECONDS_PER_VALUE)
    trial = forward + n_rows * shape.widths[-1] ** 2 / FLOPS + 3 * SECONDS_PER_PASS
    jacobian = shape.n_outputs * (2 * forward + gram)
    return jacobian + counts.n_factors * factor + counts.n_trials * trial


def placement_cost(shape: Architecture, n_rows: int, n_candidates: int) -> float:
    per_value = 6 * SECONDS_PER_VALUE + 8 * (max(shape.widths) + shape.n_inputs) / FLOPS
    per_layer = 30 * SECONDS_PER_PASS + 6 * forward_cost(shape, n_rows)
    return len(shape.neurons) * per_layer + n_rows * n_candidates * per_value
