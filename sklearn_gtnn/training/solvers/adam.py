"""Adam on mini-batches, with a linear fall of the learning rate."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sklearn_gtnn.training.backpropagation import is_written_out
from sklearn_gtnn.training.member_groups import MemberGroups
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.penalty import is_penalised
from sklearn_gtnn.training.rows import Batches, Rows
from sklearn_gtnn.training.solvers.adamw import AdamW
from sklearn_gtnn.training.solvers.base import Hook, Solver, Step
from sklearn_gtnn.training.threads import allowed_threads

# A member's rows times its parameters. Past this, a step is all arithmetic, which torch does well.
_MOST_WRITTEN_OUT_WORK = 2e7
# On smaller batches, threads spend what they gain on waiting for each other.
_THREADED_BATCH = 1000
# Factors on the learning rate. An embedding's scales select its features, and must do so before the
# matrices fit noise with them. Positive weights have further to go, as they act through softplus.
_PACES = {"embedding": 3, "monotone": 2}


class Adam(Solver):
    """Adam with decoupled weight decay: each step shrinks weights by rate·alpha.

    The rate falls over `max_iter` epochs, or over the time limit if that ends first.
    """

    takes_batches = has_learning_rate = True

    optimizer_class = AdamW
    optimizer: AdamW

    @classmethod
    def has_own_threads(cls, options: Options, n_rows: int, device: str) -> bool:
        shape, batch_size = options.shapes[0], min(options.batch_size or n_rows, n_rows)
        is_small = batch_size * shape.n_params / shape.n_members <= _MOST_WRITTEN_OUT_WORK
        return device == "cpu" and is_small and is_written_out(shape)

    def make_optimizer(self) -> torch.optim.Optimizer:
        groups: dict[tuple, list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            # The linear path is fitted by ridge regression, whose shrinkage Adam would undo.
            if not name.startswith("skip"):
                groups.setdefault(tuple(self.group_options(name).items()), []).append(parameter)
        return self.optimizer_class(
            [{"params": group, **dict(options)} for options, group in groups.items()],
            {"lr": self.options.learning_rate_init, "betas": (0.9, self.options.beta2)},
        )

    def group_options(self, name: str) -> dict[str, Any]:
        pace = _PACES.get(name.partition(".")[0], 1)
        return {"weight_decay": self.options.alpha * is_penalised(name), "pace": pace}

    def begin(self) -> None:
        self._schedule = self.clock.part(1)
        self._parameters = list(self.network.parameters())
        self._backpropagate = self._choose_backpropagation()
        self._n_steps, self._planned_steps = (
            0,
            self.options.max_iter * len(self.batches(self.split.train)),
        )
        self._average = (
            [p.detach().clone() for p in self._parameters] if self.options.averaging else []
        )

    def _choose_backpropagation(self) -> Callable[[Rows], Step]:
        rows = self.split.train
        if not self.has_own_threads(self.options, len(rows), rows.x.device.type):
            return partial(self.backpropagate, chunk_rows=8 * self.network.chunk_rows)
        is_threaded = len(rows) / len(self.batches(rows)) >= _THREADED_BATCH
        n_threads = allowed_threads() if is_threaded else 1
        return MemberGroups(self.network, self.loss, n_threads).backpropagate

    def batches(self, rows: Rows) -> Batches:
        return Batches(rows, self.options.batch_size, self.rng)

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
        if self.options.final_rate_share is not None:
            rate = self.options.learning_rate_init * (
                1 - (1 - self.options.final_rate_share) * self._progress()
            )
            for group in self.optimizer.param_groups:
                group["lr"] = rate * group["pace"]
        for parameter in self._parameters:
            parameter.grad = None
        step = self._backpropagate(rows)
        if on_gradients:
            on_gradients()
            self.optimizer.step()
        else:
            self.optimizer.move()
        self._n_steps += 1
        if self._average and self._n_steps % 4 == 1:
            share = min(1.0, 4 / (self.options.averaging * self._n_steps))
            for average, parameter in zip(self._average, self._parameters, strict=True):
                average.lerp_(parameter.detach(), share)
        return step

    def _progress(self) -> float:
        progress = self._n_steps / self._planned_steps
        if self._schedule.limit:
            progress = max(progress, min(self._schedule.elapsed / self._schedule.limit, 1))
        return progress

    @contextmanager
    def current_best(self) -> Iterator[None]:
        shown = [average.clone() for average in self._average] if self.options.callbacks else []
        self._swap_average()
        try:
            yield
        finally:
            self._swap_average()
        # What a callback did to the average, it meant for the weights.
        for parameter, average, before in zip(self._parameters, self._average, shown, strict=False):
            parameter.detach().copy_(parameter.where(average == before, average))

    def finish(self) -> None:
        self._swap_average()

    def _swap_average(self) -> None:
        for index, parameter in enumerate(self._parameters if self._average else []):
            self._average[index], parameter.data = parameter.data, self._average[index]

    def get_state(self) -> dict[str, Any]:
        state = self.optimizer.state
        return {
            name: {key: value.cpu().numpy() for key, value in state[parameter].items()}
            for name, parameter in self.network.named_parameters()
            if parameter in state
        }

    def set_state(self, state: dict[str, Any]) -> None:
        for name, parameter in self.network.named_parameters():
            for key, value in state.get(name, {}).items():
                dtype = torch.float32 if key == "step" else parameter.dtype
                tensor = torch.tensor(value, dtype=dtype, device=parameter.device)
                self.optimizer.state[parameter][key] = tensor
