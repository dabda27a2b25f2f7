"""Sparse networks for several budgets, from one teacher."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from sklearn_gtnn.methods.greedy.limits import affordable_width
from sklearn_gtnn.methods.random_features.distillation import distilled
from sklearn_gtnn.methods.random_features.solver import RandomFeatures
from sklearn_gtnn.methods.sparse.descent import Descent
from sklearn_gtnn.methods.sparse.gradual import GradualPruning
from sklearn_gtnn.methods.sparse.starts import as_sparse, new_start
from sklearn_gtnn.methods.sparse.student import Student
from sklearn_gtnn.methods.sparse.teacher import Lesson, Teacher
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.settings.sparse import FUNCTION, TABLE, first_shape, sparse_depth
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import DENSE_LIMIT
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.work import WorkBudget

# Gauss–Newton steps take over from Adam at this many times the largest budget, within these sizes.
_HANDOVER, _HANDOVER_SIZES = 1.1, (500, 1100)


class PruningSearch:
    """There are up to two starts, which share the work: the teacher's weights, and new ones."""

    def __init__(
        self, asked: dict[str, Any], teacher: Teacher, budgets: list[int], clock: Clock
    ) -> None:
        """The `budgets` fall."""
        self.asked, self.teacher, self.budgets, self.clock = asked, teacher, budgets, clock
        self.how = TABLE if teacher.plan.settings.resolved["preset"] == "table" else FUNCTION
        self.rng = np.random.default_rng([teacher.job.record.seed, 3])
        self.handover = int(np.clip(_HANDOVER * self.budgets[0], *_HANDOVER_SIZES))

    def best_students(self) -> list[Student]:
        """For each budget, the one within it that has the lowest held-out loss."""
        students = sorted(self._students(), key=lambda student: student.held_out().loss())
        return [next(s for s in students if len(s.network.weights) <= b) for b in self.budgets]

    def _students(self) -> Iterator[Student]:
        teacher, effort, clock = self.teacher, self.asked["effort"], self.clock
        starts = [self._from_teacher] * self._can_inherit()
        if not (starts and teacher.result.solver.options.forecasts):  # which a new network can't
            starts.append(self._from_new)
        whole = WorkBudget.for_rows(len(teacher.plan.samples), effort, clock).total
        work = (effort * self.how.work if self.how.work else whole) / len(starts)
        with tqdm(desc="Pruning", unit=" networks", disable=not self.asked["verbose"]) as bar:
            for index, start in enumerate(starts):
                for student in start(work, clock.part(0.9 / (len(starts) - index))):
                    bar.update()
                    yield student

    def _can_inherit(self) -> bool:
        shape, solver = self.teacher.network.architecture, self.teacher.result.solver
        is_small = isinstance(solver, RandomFeatures) or shape.n_params <= DENSE_LIMIT
        is_plain = shape.n_members == 1 and not shape.embedded and not shape.branched
        is_allowed = self.asked["width"] == "auto" and sparse_depth(self.asked) in (
            None,
            shape.depth,
        )
        return is_small and is_plain and is_allowed

    def _from_teacher(self, work: float, clock: Clock) -> Iterator[Student]:
        """Sharp and oscillating functions need the neurons that the teacher has placed."""
        lesson, network = self.teacher.lesson(self.how, self.rng), self.teacher.network
        if isinstance(solver := self.teacher.result.solver, RandomFeatures):
            shape = replace(network.architecture, widths=(1,))
            width = min(
                max(affordable_width(shape, self.handover), 1), network.architecture.widths[0]
            )
            x = lesson.examples.x
            network = distilled(solver.fit.network, x, width, 0, WorkBudget(0, clock), self.rng)[0]
        start = as_sparse(network).to(self.teacher.plan.settings.dtype)
        yield Student(start, lesson, self.teacher)
        yield from self._descended(start, lesson, WorkBudget(work, clock))

    def _from_new(self, work: float, clock: Clock) -> Iterator[Student]:
        """A sum of terms is sparser on the plain scale, even where the logarithm fits better."""
        plan, imitated = self.teacher.plan, self.teacher.network.architecture
        lesson = self.teacher.lesson(self.how, self.rng, plan.settings.chose_logarithm)
        n_continuous = plan.preprocessor.encoder.n_continuous
        shape = first_shape(self.asked, imitated, n_continuous, self.how, self.budgets[0])
        gradual = GradualPruning(
            *new_start(shape, self.rng), lesson.examples, clock.part(0.4), self.rng
        )
        sizes = [budget for budget in self.budgets if budget > self.handover] + [self.handover]
        n_steps = math.ceil(self.how.adam_steps * self.asked["effort"])
        for network in gradual.networks(sizes, n_steps):
            yield Student(network.to(plan.settings.dtype), lesson, self.teacher)
        yield from self._descended(network, lesson, WorkBudget(work, clock.part(1)))

    def _descended(
        self, start: SparseNetwork, lesson: Lesson, work: WorkBudget
    ) -> Iterator[Student]:
        dtype: torch.dtype = self.teacher.plan.settings.dtype
        sizes = sorted({min(budget, max(len(start.weights), 1)) for budget in self.budgets})[::-1]
        descent = Descent(lesson.examples.to(dtype), self.how, work, self.rng)
        for network in descent.networks(start, sizes):
            yield Student(network, lesson, self.teacher)
