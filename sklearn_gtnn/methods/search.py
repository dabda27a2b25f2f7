"""What random features and growth share as solvers."""

from collections.abc import Generator
from typing import Any

from sklearn_gtnn.methods.changing_network import ChangingNetwork
from sklearn_gtnn.methods.projection import Projection
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.pace import StopReason
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers import Search
from sklearn_gtnn.training.solvers.base import Hook, Step
from sklearn_gtnn.training.work import WorkBudget

#: Yields a better network or None at each step. Returns the last, and why it is the last.
Steps = Generator[Network | None, None, tuple[Network | None, StopReason]]

# The training loss that is reported rests on this many rows at most.
_MEASURED_ROWS = 10_000
# A projection may do as much work as the search, and gets this share of a time limit.
_PROJECTION_TIME = 0.4


class NetworkSearch(Search):
    """A subclass defines `steps`. The network that skorch sees is always the best so far."""

    network: ChangingNetwork
    #: Under `monotonic_cst`, the search itself is free, and its network is projected at the end.
    projection: Projection | None = None

    def steps(self) -> Steps:
        raise NotImplementedError

    @property
    def rows(self) -> Rows:
        """Those that it ends on."""
        return self.split.whole or self.split.train

    def build(self, network: Network | None) -> Network:
        self.goes_on, like, shape = network is not None, self.split.train.x, self.options.shapes[0]
        network = network or Network(shape, start="zero", device=like.device, dtype=like.dtype)
        return ChangingNetwork(network, self.options.shapes)

    def set_state(self, state: dict[str, Any]) -> None:
        self.earlier = state

    def begin(self) -> None:
        effort = self.options.effort * self.options.work_share * self.options.shapes[0].n_members
        clock = self.clock.part(1 - _PROJECTION_TIME if self.projection else 1)
        self.budget = WorkBudget.for_rows(len(self.rows), effort, clock)
        self._steps = self.steps()

    def conclude(self) -> None:
        if self.projection is None:
            return
        effort = self.options.effort * self.projection.shape.n_members
        budget = WorkBudget.for_rows(len(self.rows), effort, self.clock.part(1))
        found = self.projection.of(self.network, self.expected_loss(), self.rows, budget, self.rng)
        self.adopt_projection(found[0].to(self.rows.x), found[1])

    def expected_loss(self) -> float:
        """On new rows."""
        raise NotImplementedError

    def adopt_projection(self, network: Network, difference: float) -> None:
        """`difference` is its mean squared difference from the present network."""
        self.network.become(network)

    def progress(self, n_epochs: int) -> float:
        return self.budget.spent / self.budget.total

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
        self.optimizer.step()
        try:
            network = next(self._steps)
        except StopIteration as end:
            network, self.stop_reason = end.value
        if network is not None:
            self.network.become(network.to(rows.x.device, rows.x.dtype))
            rows = rows.thinned(_MEASURED_ROWS)
            self._losses = self.loss.measure(rows.outputs_of(self.network), rows)[0]
        return self._losses, None
