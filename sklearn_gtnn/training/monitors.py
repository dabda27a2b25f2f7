"""The package's own skorch callbacks: stopping, keeping the best weights, showing progress."""

import math
from typing import Any

import torch
from skorch.callbacks import Callback
from torch import Tensor
from tqdm.auto import tqdm

from sklearn_gtnn.training.pace import Clock, StopTraining


class Deadline(Callback):
    """Stops once the solver has finished, or the time is up."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        if net.solver.stop_reason:
            raise StopTraining(net.solver.stop_reason)
        if self.clock.left <= 0:
            raise StopTraining("max_time")


class Plateau(Callback):
    """Stops when a loss has gone `patience` epochs without a relative improvement of `tol`.

    Each output's loss counts on its own scale. With `restore`, the fit ends on the weights that
    gave the lowest loss; `keeps_start` counts the first weights among them. They are tracked on
    the device, where an accelerator may be several epochs ahead of the losses read so far.
    """

    def __init__(
        self, watched: str, tol: float, patience: float, restore: bool, keeps_start: bool = False
    ) -> None:
        self.watched = watched
        self.tol = tol
        self.patience = patience
        self.restore = restore
        self.keeps_start = keeps_start

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.n_epochs_ = self.n_read_ = self.last_gain_ = 0
        self.reference_ = math.inf
        self.best_loss_: Any = None
        self.best_weights_: list = []
        if self.keeps_start:
            self._keep_if_best(net, net.validation_step(net.solver.split.validation)["loss"])

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        if self.restore:
            self._keep_if_best(net, net.last_losses_[self.watched])
        self.n_epochs_ += 1
        # Reading stalls an accelerator, so it waits for the first epoch that could be the last.
        if self.n_epochs_ - self.last_gain_ < self.patience:
            return
        net.read_losses()
        for loss in net.scaled_curves_[self.watched][self.n_read_ :]:
            self.n_read_ += 1
            if loss < self.reference_ * (1 - self.tol):
                self.reference_, self.last_gain_ = loss, self.n_read_
        if self.n_epochs_ - self.last_gain_ >= self.patience:
            raise StopTraining("early_stopping" if self.watched == "valid_loss" else "converged")

    def _keep_if_best(self, net: Any, losses: Tensor) -> None:
        loss = torch.atleast_2d(losses)[0].sum().nan_to_num(math.inf)
        weights = [parameter.detach() for parameter in net.module_.parameters()]
        if self.best_loss_ is None or (loss.is_cpu and loss < self.best_loss_):
            self.best_weights_ = [weight.clone() for weight in weights]
        elif not loss.is_cpu:
            pairs = zip(weights, self.best_weights_, strict=True)
            self.best_weights_ = [new.where(loss < self.best_loss_, old) for new, old in pairs]
        self.best_loss_ = loss if self.best_loss_ is None else loss.minimum(self.best_loss_)

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        for parameter, best in zip(net.module_.parameters(), self.best_weights_, strict=False):
            parameter.detach().copy_(best)
        self.best_weights_ = []


class ProgressBar(Callback):
    """One bar for a solver's whole run, with the latest losses."""

    def __init__(self, name: str, total: int | None) -> None:
        self.name, self.total = name, total

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=self.total, desc=self.name)

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        epoch = net.history[-1]
        if losses := {name: epoch[name] for name in ("train_loss", "valid_loss") if name in epoch}:
            self.bar_.set_postfix(losses, refresh=False)
        self.bar_.update()

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        self.bar_.close()
        del self.bar_
