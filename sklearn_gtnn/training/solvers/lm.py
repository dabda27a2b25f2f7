"""Levenberg–Marquardt on a network of fixed shape."""

import torch

from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import LevenbergMarquardt
from sklearn_gtnn.training.gauss_newton.penalty import Penalty
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers.base import Hook, Solver, Step


class LM(Solver):
    """Each member takes one step on all of its rows. There are no gradients for callbacks."""

    def begin(self, rows: Rows, validation: Rows | None, clock: Clock) -> None:
        n_members = len(rows.weight)
        members = [self.network] if n_members == 1 else map(self.network.member, range(n_members))
        self._members = [LevenbergMarquardt(member, self.rng) for member in members]
        for index, member in enumerate(self._members):
            member.start(rows.member(index), Penalty(self.alpha))

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
        self.optimizer.step()
        for member in self._members:
            member.step()
        return torch.stack([member.losses for member in self._members]).sum(0), None
