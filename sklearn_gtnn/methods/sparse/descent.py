"""Pruning a network through the budgets, with Gauss–Newton steps in between."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from sklearn_gtnn.methods.sparse.examples import Examples
from sklearn_gtnn.methods.sparse.jacobian import SparseJacobian, SparseLevenbergMarquardt
from sklearn_gtnn.methods.sparse.surgery import CANDIDATES, pruned, regrown
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.settings.sparse import Pruning
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on
from sklearn_gtnn.training.pace import FLOPS
from sklearn_gtnn.training.penalty import Penalty
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.work import SECONDS_PER_PASS, SECONDS_PER_VALUE, WorkBudget

# Each size is about this share of the one before.
_SHRINKAGE = 0.85
# A budget gets the work of this many sizes on the way, and ends with this share of it on all rows.
_BUDGET_WORK, _LAST_SHARE = 4, 0.2
# Work rises as this power of the size. At 0 large networks stay untuned, and at 0.7 small ones do.
_WORK_POWER = 0.4
_MOST_ROWS, _ROWS_PER_WEIGHT = 16_000, 4
# The passes through the network in one step, with its Jacobian and its trials.
_PASSES = 6


class Descent:
    """At each size, weights are swapped for better ones for as long as that size's work lasts."""

    def __init__(
        self, examples: Examples, how: Pruning, budget: WorkBudget, rng: np.random.Generator
    ) -> None:
        self.examples, self.how, self.budget, self.rng = examples, how, budget, rng
        self._all, self._check = (examples.draw(n, rng) for n in (_MOST_ROWS, 3 * how.rows))
        self._damping: float | None = None

    def networks(self, network: SparseNetwork, budgets: list[int]) -> Iterator[SparseNetwork]:
        """One for each of the falling `budgets`, which are no larger than the network."""
        network = network.to(self.examples.x.dtype)
        sizes = _sizes(len(network.weights), budgets)
        shares = [size**_WORK_POWER * (_BUDGET_WORK if size in budgets else 1) for size in sizes]
        for index, size in enumerate(sizes):
            part = self.budget.part(self.budget.left * shares[index] / sum(shares[index:]))
            if size not in budgets:
                if self.budget.clock.left > 0:
                    network = self._resized(network, size, part)
                continue
            network = self._resized(network, size, part.part((1 - _LAST_SHARE) * part.total))
            yield (network := self._tuned(network, self._all, 3 * self.how.steps, part))

    def _resized(self, network: SparseNetwork, size: int, work: WorkBudget) -> SparseNetwork:
        """The first swap also prunes. Each later one is kept if it lowers the loss."""
        best, before = self._swapped(network, size, work), 0.0
        lowest = self._loss(best, work)
        while work.left > work.spent - before and lowest > torch.finfo(best.weights.dtype).eps:
            before, trial = work.spent, self._swapped(best, size, work)
            if (loss := self._loss(trial, work)) < lowest:
                best, lowest = trial, loss
        return best

    def _swapped(self, network: SparseNetwork, size: int, work: WorkBudget) -> SparseNetwork:
        """Add weights and tune them, if there is the work for it. Then prune, and tune again."""
        n_rows = max(self.how.rows, _ROWS_PER_WEIGHT * size)
        rows, n_steps = self.examples.draw(n_rows, self.rng), self.how.steps
        if (step := _step_cost(network, len(rows))) * (n_steps + 3) < work.left:
            count = math.ceil(self.how.swapped * size) + max(size - len(network.weights), 0)
            work.spend(_step_cost(network, len(rows), CANDIDATES))
            network = regrown(network, SparseJacobian(network, rows), count, self._lift)
            # A network that is about to shrink isn't worth more than one step.
            n_first = n_steps if len(network.weights) <= size + count else 1
            network = self._tuned(network, rows, n_first, work)
        if len(network.weights) > size:
            work.spend(1.5 * step)
            network = pruned(network, SparseJacobian(network, rows), size, self._lift)
        return self._tuned(network, self.examples.draw(n_rows, self.rng), n_steps, work)

    def _tuned(
        self, network: SparseNetwork, rows: Rows, n_steps: int, work: WorkBudget
    ) -> SparseNetwork:
        """A copy, after one step at least."""
        network = network.with_weights(network.weights, network.positions)
        if not len(network.weights):
            return network
        optimizer = SparseLevenbergMarquardt(network, self.rng)
        optimizer.start(rows, Penalty())
        optimizer.damping = self._damping or optimizer.damping
        for _ in range(n_steps if work.clock.left > 0 else 0):
            work.spend(_step_cost(network, len(rows)))
            if not optimizer.step():
                self._damping = None
                return network
            if work.left <= 0:
                break
        self._damping = optimizer.damping
        return network

    @property
    def _lift(self) -> float:
        """The damping for adding and removing weights."""
        return self.how.damping or self._damping or 0.0

    def _loss(self, network: SparseNetwork, work: WorkBudget) -> float:
        work.spend(_pass_cost(network, len(self._check)))
        return float(losses_on(network, self._check).sum().nan_to_num(math.inf))


def _sizes(first: int, budgets: list[int]) -> list[int]:
    """The budgets, with sizes between them at nearly equal ratios."""
    sizes: list[int] = []
    for larger, budget in zip([first, *budgets], budgets, strict=False):
        count = max(1, round(math.log(budget / max(larger, 1)) / math.log(_SHRINKAGE)))
        sizes += np.geomspace(max(larger, 1), budget, count + 1)[1:].round().astype(int).tolist()
    return sorted(set(sizes), reverse=True)


def _pass_cost(network: SparseNetwork, n_rows: int) -> float:
    n_nodes, n_terms = network.architecture.matrix_shape
    per_row = (n_nodes + n_terms) * SECONDS_PER_VALUE / 2 + n_nodes * n_terms / FLOPS
    return SECONDS_PER_PASS + n_rows * per_row * network.weights.element_size() / 8


def _step_cost(network: SparseNetwork, n_rows: int, n_candidates: int = 0) -> float:
    size = len(network.weights)
    per_row = (
        size * (size + 2 * n_candidates) / FLOPS + (size + n_candidates) * SECONDS_PER_VALUE / 4
    )
    arithmetic = (n_rows * per_row + size**3 / 2 / FLOPS) * network.weights.element_size() / 8
    return _PASSES * _pass_cost(network, n_rows) + arithmetic
