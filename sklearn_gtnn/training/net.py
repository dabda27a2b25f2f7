"""The skorch net through whose loop every solver trains."""

import dis
import math
import traceback
from collections.abc import Callable
from typing import Any

import torch
from skorch import NeuralNetRegressor
from skorch.callbacks import Callback
from skorch.utils import TeeGenerator
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.history import FastHistory
from sklearn_gtnn.training.pace import StopReason, StopTraining
from sklearn_gtnn.training.rows import Batch, Batches, Rows
from sklearn_gtnn.training.solvers import Solver
from sklearn_gtnn.training.solvers.base import StandIn

# Reading a loss stalls an accelerator, so there it is done about once in this many steps.
_STEPS_PER_READ = 64


class GTNNNet(NeuralNetRegressor):
    """A skorch net for a `Network`, on data that is already scaled and on the device.

    `train_loss` and `valid_loss` in its history are weighted mean squared errors in the
    target's units. Batches are recorded, and batch hooks called, only for a user's callbacks.

    Parameters
    ----------
    module : Network
        Trained in place.
    solver : Solver
        Makes the optimizer and takes the steps.
    scales : list of float
        What each target was divided by.
    monitors : list of Callback
        The package's own callbacks. They run first.
    """

    def __init__(
        self,
        module: Any,
        *,
        solver: Solver | None,
        scales: list[float],
        monitors: list[Callback] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(module, **{"verbose": 0, "train_split": None, **options})
        self.solver: Any = solver
        self.scales = scales
        self.monitors = monitors

    def get_default_callbacks(self) -> list[Callback]:
        return list(self.monitors or [])

    def initialize_history(self) -> "GTNNNet":
        self.history_ = FastHistory()
        return self

    def initialize_optimizer(self, triggered_directly: None = None) -> "GTNNNet":
        self.optimizer_ = self.solver.attach(self.module_) if self.solver else StandIn()
        return self

    def notify(self, method_name: str, **arguments: Any) -> None:
        """Call a hook on every callback; a monitor's stop waits until the others have run."""
        getattr(self, method_name)(self, **arguments)
        stops = []
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **arguments)
            except StopTraining as stop:
                stops.append(stop)
        if stops:
            raise stops[0]

    def train(self) -> None:
        """Run skorch's loop for up to `max_epochs`. Unlike its `fit`, let Ctrl-C through."""
        rows = self.solver.split.train
        self._unread: list[tuple[dict, str, Tensor]] = []
        self.last_losses_: dict[str, Tensor] = {}
        # The largest scale is applied on the host, where it can't overflow float32.
        largest = max(self.scales)
        shares = rows.y.new_tensor([(scale / largest) ** 2 for scale in self.scales])
        self._shares = shares / (len(self.scales) * len(rows.weight))
        self._unit = largest * largest
        self.solver.begin()
        self.notify("on_train_begin", X=rows, y=None)
        reason: StopReason = "max_iter"
        try:
            self.fit_loop(rows)
        except StopTraining as stop:
            reason = stop.reason
        except KeyboardInterrupt as interrupt:
            if not _raised_by_callback(interrupt):
                raise
            reason = "callback"
        self._read_losses()
        self.solver.finish()
        self.notify("on_train_end", X=rows, y=None)
        self.stop_reason_ = reason

    def curve(self, name: str) -> list[float]:
        return [epoch[name] for epoch in self.history if name in epoch]

    def fit_loop(self, X: Any, y: Any = None, epochs: int | None = None, **fit_params: Any) -> Any:
        if not isinstance(X, Rows):
            raise TypeError("Train through the estimator, which scales the data for this net.")
        return super().fit_loop(X, y, epochs, **fit_params)

    def check_data(self, X: Any, y: Any = None) -> None:
        """The estimator has checked it."""

    def get_split_datasets(self, X: Rows, y: None = None, **fit_params: Any) -> tuple:
        return X, self.solver.split.validation

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        if not isinstance(dataset, Rows):
            return super().get_iterator(dataset, training=training)
        if training:
            return self.solver.batches(dataset)
        return Batches(dataset, self.module_.chunk_rows)

    def run_single_epoch(
        self, iterator: Any, training: bool, prefix: str, step_fn: Callable, **fit_params: Any
    ) -> None:
        if iterator is None:
            return
        losses = []
        for batch in iterator:
            if self.callbacks:
                losses.append(self._step_in_view(batch, training, prefix, step_fn))
            else:
                losses.append(step_fn(batch)["loss"])
            if training and self.solver.clock.left <= 0:
                break
        epoch = self.history_[-1]
        epoch[f"{prefix}_batch_count"] = len(losses)
        mean = losses[0] if len(losses) == 1 else torch.stack(losses).mean()
        self.last_losses_[f"{prefix}_loss"] = mean
        self._unread.append((epoch, f"{prefix}_loss", mean))
        if self.callbacks or mean.is_cpu or len(self._unread) * len(losses) >= _STEPS_PER_READ:
            self._read_losses()

    def _step_in_view(self, batch: Batch, training: bool, prefix: str, step_fn: Callable) -> Tensor:
        """One step with all of skorch's hooks and records."""
        self.notify("on_batch_begin", batch=batch, training=training)
        step = step_fn(batch)
        self.history_.record_batch(f"{prefix}_loss", step["loss"].item() * self._unit)
        self.history_.record_batch(f"{prefix}_batch_size", len(batch[1]))
        outputs = step["y_pred"]
        if outputs is None:
            outputs = self._outputs(batch.rows)
        y_pred = outputs.flatten(0, 1) if batch.rows.x.ndim == 3 else outputs.mean(0)
        self.notify(
            "on_batch_end", batch=batch, training=training, loss=step["loss"], y_pred=y_pred
        )
        return step["loss"]

    def _read_losses(self) -> None:
        for epoch, name, loss in self._unread:
            value = loss.item()
            if name == "train_loss" and not math.isfinite(value):
                raise FloatingPointError(f"the loss is {value} in epoch {epoch['epoch']}")
            epoch[name] = value * self._unit
        self._unread.clear()

    def train_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        notify = (lambda: self._notify_gradients(batch)) if self.callbacks else None
        losses, outputs = self.solver.step(batch.rows, notify)
        return {"loss": losses @ self._shares, "y_pred": outputs}

    def validation_step(self, batch: Batch, **fit_params: Any) -> dict[str, Any]:
        rows = batch.rows
        with self.solver.current_best():
            outputs = rows.team_means(self._outputs(rows))
        losses, _ = self.solver.loss.measure(outputs, rows)
        return {"loss": losses @ self._shares, "y_pred": outputs}

    @torch.no_grad()
    def _outputs(self, rows: Rows) -> Tensor:
        chunks = rows.chunks(self.module_.chunk_rows)
        return torch.cat([self.module_.member_outputs(chunk.x) for chunk in chunks], 1)

    def _notify_gradients(self, batch: Batch) -> None:
        parameters = TeeGenerator(self.get_all_learnable_params())
        self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)


def restored_net(network: Network, train_losses: list[float], valid_losses: list[float]) -> GTNNNet:
    """A net around a network that was trained elsewhere, with its history."""
    device = str(network.output.weight.device)
    net = GTNNNet(network, solver=None, scales=[], device=device)
    history = net.initialize().history
    for epoch, loss in enumerate(train_losses, start=1):
        history.append({"batches": [], "epoch": epoch, "train_loss": loss})
    # Earlier passes may have had no validation rows.
    for row, loss in zip(reversed(history), reversed(valid_losses), strict=False):
        row["valid_loss"] = loss
    return net


def _raised_by_callback(interrupt: KeyboardInterrupt) -> bool:
    """Whether a callback's own `raise` made it, which is how skorch's callbacks ask to stop."""
    frame, _ = list(traceback.walk_tb(interrupt.__traceback__))[-1]
    instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    return isinstance(frame.f_locals.get("self"), Callback) and instruction == "RAISE_VARARGS"
