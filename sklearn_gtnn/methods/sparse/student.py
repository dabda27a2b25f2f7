"""A sparse network as the result of a method, ready to be calibrated like any other."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sklearn_gtnn.methods.candidate import Result
from sklearn_gtnn.methods.predictions import Predictions
from sklearn_gtnn.methods.sparse.teacher import Lesson, Teacher
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.settings.resolve import ARCHITECTURE
from sklearn_gtnn.training.net import restored_net

_MEASURED_ROWS = 20_000


class Student:
    """A pruned network, on the CPU and with all of its teacher's inputs."""

    def __init__(self, network: SparseNetwork, lesson: Lesson, teacher: Teacher) -> None:
        self.network, self.plan, self.teacher = network, lesson.plan, teacher
        if held := teacher.held_out:
            outputs = Predictions.of(network, self.plan, held.samples).outputs + lesson.shifts
            self.compared = Predictions(self.plan, held.samples, outputs, held.index)
        else:  # Students can then only be compared on the rows that they were fitted to.
            self.compared = self._fitted()
        self.loss = self.compared.loss()

    def result(self, asked: dict[str, Any]) -> Result:
        """Without the columns that it doesn't read. Its losses end its teacher's curves."""
        plan, network, samples = self._without_unused_columns()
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
        held = self.compared if self.teacher.held_out else self.teacher.held_out
        curves = {name: list(curve) for name, curve in taught.net.curves_.items()}
        curves["train_loss"].append(self._fitted().loss())
        curves["valid_loss"] += [self.loss] if held else []
        net = restored_net(network.to(settings.device), curves["train_loss"], curves["valid_loss"])
        net.curves_, net.stop_reason_ = curves, taught.net.stop_reason_
        net.callbacks, net.callbacks_ = taught.net.callbacks, taught.net.callbacks_
        held = replace(held, plan=plan, samples=samples)
        return Result(plan, net, {}, held, has_own_rows=self.teacher.job.validation is None)

    def _without_unused_columns(self) -> tuple[Plan, SparseNetwork, Samples]:
        """With the held-out rows. One column stays in any case."""
        plan, stage = self.plan, self.network.architecture.stages[0]
        sources = plan.preprocessor.sources
        is_kept = np.isin(sources, sources[self.network.used_nodes()[stage.nodes].numpy()])
        is_kept |= (sources == sources[0]) & ~is_kept.any()
        preprocessor = plan.preprocessor.without(np.unique(sources[~is_kept]).tolist())
        samples, held = (
            replace(each, x=each.x[:, is_kept[: each.x.shape[1]]], gradient=None)
            for each in (plan.samples, self.teacher.held_out.samples)
        )
        network = self.network.compacted(torch.from_numpy(is_kept))
        return replace(plan, preprocessor=preprocessor, samples=samples), network, held

    def _fitted(self) -> Predictions:
        return Predictions.of(self.network, self.plan, self.plan.samples.thinned(_MEASURED_ROWS))
