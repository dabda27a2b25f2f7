"""Sparse networks for several budgets, from one teacher."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from sklearn_gtnn.methods.greedy.limits import affordable_width
from sklearn_gtnn.methods.random_features.distillation import distilled
from sklearn_gtnn.methods.random_features.solver import RandomFeatures
from sklearn_gtnn.methods.sparse.descent import Descent
from sklearn_gtnn.methods.sparse.gradual import GradualPruning
from sklearn_gtnn.methods.sparse.starts import as_sparse, new_start
from sklearn_gtnn.methods.sparse.student import Student
from sklearn_gtnn.methods.sparse.teacher import Lesson, Teacher
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.settings.sizing import asked_depth
from sklearn_gtnn.settings.sparse import first_shape
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import DENSE_LIMIT
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.work import WorkBudget

# Gauss–Newton steps take over from Adam at this many times the largest budget, within these sizes.
_HANDOVER, _HANDOVER_SIZES = 1.1, (350, 1100)
# Of two starts, each first gets this share of the work. The better one then descends again.
_TRIAL_SHARE = 0.15
# Of the work, for tuning the few random features that stand in for all of them.
_NARROWING_SHARE = 0.2
# Of the time that is left: for Adam, and for all of pruning.
_ADAM_TIME, _PRUNING_TIME = 0.35, 0.8


def handover_size(largest_budget: int) -> int:
    return int(np.clip(_HANDOVER * largest_budget, *_HANDOVER_SIZES))


@dataclass(frozen=True)
class _Start:
    lesson: Lesson
    #: From the largest. The descent goes on from the last.
    networks: list[SparseNetwork]


class PruningSearch:
    """There are up to two starts: the teacher's own weights, and new ones. The `budgets` fall."""

    def __init__(
        self, asked: dict[str, Any], teacher: Teacher, budgets: list[int], clock: Clock
    ) -> None:
        self.asked, self.teacher, self.budgets = asked, teacher, budgets
        self.clock, self.settings = clock.part(_PRUNING_TIME), teacher.plan.settings
        self.how = teacher.how
        self.rng = np.random.default_rng([teacher.job.record.seed, 3])
        self.handover = handover_size(budgets[0])
        work = self.how.work_per_root * len(teacher.plan.samples) ** 0.5
        self.work = asked["effort"] * float(np.clip(work, *self.how.work_range))

    def best_students(self) -> list[Student]:
        """For each budget, the network within it that has the lowest held-out loss."""
        starts, work = self._starts(), self.work
        found = [Student(n, start.lesson, self.teacher) for start in starts for n in start.networks]
        if len(starts) > 1:
            trials = [self._descent(start, _TRIAL_SHARE * work, _TRIAL_SHARE) for start in starts]
            found += [student for trial in trials for student in trial]
            scores = [np.mean([np.log(each.loss + 1e-300) for each in trial]) for trial in trials]
            starts, work = [starts[np.argmin(scores)]], (1 - 2 * _TRIAL_SHARE) * work
        found = sorted(found + self._descent(starts[0], work, 1), key=lambda each: each.loss)
        return [next(s for s in found if len(s.network.weights) <= b) for b in self.budgets]

    def _starts(self) -> list[_Start]:
        if (network := self._inherited()) is None:
            return [self._new_start()]
        inherited = _Start(
            self.teacher.lesson(self.rng), [as_sparse(network).to(self.settings.dtype)]
        )
        # Only the teacher's own waves carry on past the rows.
        return [inherited] if self.settings.training.forecasts else [inherited, self._new_start()]

    def _inherited(self) -> Network | None:
        """Sharp and oscillating functions need the neurons that the teacher has placed."""
        network, solver = self.teacher.grown or self.teacher.network, self.teacher.solver
        shape = network.architecture
        is_averaged = isinstance(solver, RandomFeatures) and self.teacher.grown is None
        is_single = shape.n_members == 1 or (is_averaged and self.asked["n_estimators"] == "auto")
        is_plain = is_single and not shape.embedded and not shape.branched
        has_depth = asked_depth(self.asked) in (None, shape.depth)
        if not (is_plain and has_depth and self.asked["width"] == "auto"):
            return None
        if isinstance(solver, RandomFeatures) and self.teacher.grown is None:
            width = affordable_width(replace(shape, widths=(1,), n_members=1), self.handover)
            width, x = min(max(width, 1), shape.widths[0]), solver.rows.x.cpu().double()
            budget = WorkBudget(_NARROWING_SHARE * self.work, self.clock)
            return distilled(solver.fit.network, x, width, budget.total, budget, self.rng)[0]
        return network if shape.n_params <= DENSE_LIMIT else None

    def _new_start(self) -> _Start:
        """A sum of terms is sparser on the plain scale, even where the logarithm fits better."""
        teacher, how = self.teacher, self.how
        # Log odds stay, since their terms are what adds up in a logistic response.
        is_log = self.settings.resolved["target_transform"] == "log"
        lesson = teacher.lesson(self.rng, is_plain=is_log and self.settings.chose_logarithm)
        periodic = teacher.plan.preprocessor.encoder.periodic
        imitated, largest = teacher.network.architecture, self.budgets[0]
        start = new_start(first_shape(self.asked, imitated, periodic, how, largest), self.rng)
        gradual = GradualPruning(*start, lesson.examples, self.clock.part(_ADAM_TIME), self.rng)
        sizes = [budget for budget in self.budgets if budget > self.handover] + [self.handover]
        networks = gradual.networks(sizes, how.adam_steps * self.asked["effort"])
        return _Start(lesson, [network.to(self.settings.dtype) for network in networks])

    def _descent(self, start: _Start, work: float, time_share: float) -> list[Student]:
        lesson, network = start.lesson, start.networks[-1]
        sizes = sorted({min(b, max(len(network.weights), 1)) for b in self.budgets}, reverse=True)
        budget = WorkBudget(work, self.clock.part(time_share))
        descent = Descent(lesson.examples.to(self.settings.dtype), self.how, budget, self.rng)
        networks = descent.networks(network, sizes)
        shown = tqdm(networks, "Pruning", len(sizes), disable=not self.asked["verbose"])
        return [Student(each, lesson, self.teacher) for each in shown]
