"""Levenberg–Marquardt on a network of fixed shape."""

import torch

from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import LevenbergMarquardt
from sklearn_gtnn.training.penalty import Penalty
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers.base import Hook, Solver, Step


class LM(Solver):
    """Each member takes one step on all of its rows. There are no gradients for callbacks."""

    affords_extras = False
    # Past this, the blocks of a step would reach each parameter too seldom to be of use.
    largest_network = 200_000
    numbers_per_parameter = 10
    default_dtype = "float64"
    default_steps, default_patience = 200, 10

    def begin(self) -> None:
        rows = self.split.train
        n_members = len(rows.weight)
        members = [self.network] if n_members == 1 else map(self.network.member, range(n_members))
        self._members = [LevenbergMarquardt(member, self.rng) for member in members]
        for index, member in enumerate(self._members):
            member.start(rows.member(index), Penalty(self.options.alpha))

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
        self.optimizer.step()
        for member in self._members:
            member.step()
        return torch.stack([member.losses for member in self._members]).sum(0), None
