"""A sparse network as the result of a method, ready to be calibrated like any other."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.candidate import LeftOut, Result, finite_outputs
from sklearn_gtnn.methods.held_out import HeldOut
from sklearn_gtnn.methods.sparse.teacher import Lesson, Teacher
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.settings.resolve import ARCHITECTURE
from sklearn_gtnn.training.net import restored_net
from sklearn_gtnn.training.rows import Split
from sklearn_gtnn.training.solvers import Solver

_MEASURED_ROWS = 20_000


class Student:
    """A pruned network, on the CPU and with all of its teacher's inputs."""

    def __init__(self, network: SparseNetwork, lesson: Lesson, teacher: Teacher) -> None:
        self.network, self.plan, self.teacher = network, lesson.plan, teacher
        # Without held-out rows, students can only be compared on those that they were fitted to.
        self._rows = teacher.held_out if len(teacher.held_out) else self._fitted_rows
        self._outputs = self._outputs_at(self._rows)
        if len(teacher.held_out):
            self._outputs += lesson.shifts
        self.loss = self.held_out().loss()

    def held_out(self, scaler: OutputScaler | None = None) -> HeldOut:
        """Through the `scaler` of the finished model, or else its plan's."""
        predictions = (scaler or self.plan.preprocessor.outputs)(self._outputs)
        return HeldOut(predictions, self._rows, self.plan.settings)

    def result(self, asked: dict[str, Any]) -> Result:
        """Without the columns that it doesn't read. Its losses end its teacher's curves."""
        plan, network, held = self._without_unused_columns()
        settings, taught = plan.settings, self.teacher.result
        plan = replace(
            plan,
            settings=replace(
                settings,
                asked_architecture=settings.asked_architecture
                | {name: asked[name] for name in ARCHITECTURE if name != "neuron"},
                resolved=settings.resolved | {"max_params": asked["max_params"]},
            ),
        )
        place = 1, settings.dtype, settings.device
        train = plan.preprocessor.rows(plan.samples, *place)
        validation = plan.preprocessor.rows(held, *place) if len(held) else None
        loss = settings.loss.of(plan.preprocessor.outputs, train.y)
        # It takes no step. Calibration reads the rows from a solver.
        rng = np.random.default_rng([self.teacher.job.record.seed, 4])
        solver = Solver(settings.training, Split(train, validation), loss, taught.solver.clock, rng)
        fitted = self._fitted_rows
        trained = HeldOut(plan.preprocessor.outputs(self._outputs_at(fitted)), fitted, settings)
        curves = {name: list(curve) for name, curve in taught.net.curves_.items()}
        curves["train_loss"].append(trained.loss())
        if validation is not None:
            solver.held_out_errors = loss.errors(self._outputs.to(train.y)[None], validation.y)
            curves["valid_loss"].append(self.held_out().loss())
        net = restored_net(network.to(settings.device), curves["train_loss"], curves["valid_loss"])
        net.curves_, net.stop_reason_ = curves, taught.net.stop_reason_
        net.callbacks, net.callbacks_ = taught.net.callbacks, taught.net.callbacks_
        are_own = validation is not None and self.teacher.job.validation is None
        left_out = LeftOut(self.teacher.held_out_index, self._outputs) if are_own else None
        return Result(plan, net, solver, {}, None, left_out)

    def _without_unused_columns(self) -> tuple[Plan, SparseNetwork, Samples]:
        """With the held-out rows. One column stays in any case."""
        plan, stage = self.plan, self.network.architecture.stages[0]
        sources = plan.preprocessor.sources
        is_kept = np.isin(sources, sources[self.network.used_nodes()[stage.nodes].numpy()])
        is_kept |= (sources == sources[0]) & ~is_kept.any()
        preprocessor = plan.preprocessor.without(np.unique(sources[~is_kept]).tolist())
        samples, held = (
            replace(each, x=each.x[:, is_kept[: each.x.shape[1]]], gradient=None)
            for each in (plan.samples, self.teacher.held_out)
        )
        network = self.network.compacted(torch.from_numpy(is_kept))
        return replace(plan, preprocessor=preprocessor, samples=samples), network, held

    @property
    def _fitted_rows(self) -> Samples:
        return self.plan.samples.thinned(_MEASURED_ROWS)

    def _outputs_at(self, samples: Samples) -> Tensor:
        rows = self.plan.preprocessor.rows(samples, 1, torch.float64, "cpu")
        return finite_outputs(rows.outputs_of(self.network)[0])
