"""Running a solver through the skorch net, and checking how it went."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning
from skorch.callbacks import PrintLog

from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.links import Link, Log
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.training.callbacks import applicable, bare
from sklearn_gtnn.training.monitors import Deadline, Plateau, ProgressBar
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.progress import progress_of
from sklearn_gtnn.training.solvers import Solver
from sklearn_gtnn.training.units import Units

# Against the worse of the start and a constant: a result this much worse has diverged, and so has
# a fit that rose this much and never got back to its start.
_WORSE, _BLOWN_UP = 2, 20
# A prediction that misses the training targets' range by this factor has diverged too.
_WILD_FACTOR = 1e6


class Run:
    """One solver's training, which can pause. `network` is None if the solver builds its own."""

    def __init__(
        self,
        solver: Solver,
        network: Network | None,
        is_new: bool,
        outputs: OutputScaler,
        state: dict[str, Any],
    ) -> None:
        options, split = solver.options, solver.split
        self.solver, self._outputs = solver, outputs
        callbacks = applicable(options.callbacks, solver)
        monitors = _monitors(solver, None if is_new else network)
        network = solver.build(network)
        self.net = GTNNNet(
            network,
            solver=solver,
            units=Units(outputs, solver.loss, split.train.y),
            monitors=monitors,
            is_scaled=options.standardize or type(outputs.link) is not Link,
            callbacks=callbacks or None,
            max_epochs=options.max_iter,
            lr=options.learning_rate_init,
            batch_size=options.batch_size or len(split.train),
            iterator_valid__batch_size=split.validation.weight.numel() if split.validation else 256,
            device=str(split.train.x.device),
            verbose=int(any(isinstance(callback, PrintLog) for callback in bare(callbacks))),
        ).initialize()
        solver.set_state(state.get("solver", {}))
        self._first_loss = _sample_loss(solver, network) if options.may_overshoot else math.inf
        self.net.begin_training(state.get("callbacks", {}))
        self.is_done = False

    @property
    def progress(self) -> float:
        return 1.0 if self.is_done else self.solver.progress(self.net.n_epochs_)

    def advance(self, share: float, turn: Clock) -> None:
        """Train for an epoch, and on until this share of the work is done or the turn is over."""
        net, first = self.net, self.net.n_epochs_

        def should_pause() -> bool:
            return net.n_epochs_ > first and (self.progress >= share or turn.left <= 0)

        if self.is_done:
            return
        with self._naming_divergence():
            net.train(should_pause)
            self.is_done = net.stop_reason_ is not None
            if self.is_done:
                _check_divergence(self.solver, self._first_loss, net.scaled_curves_["train_loss"])
                self.solver.conclude()

    def finish(self) -> dict[str, Any]:
        """Train to the end, give this fit's warnings, and return the state to go on from."""
        solver, net, options = self.solver, self.net, self.solver.options
        for message in options.ignored_values:
            warnings.warn(message, stacklevel=5)
        self.advance(math.inf, Clock())
        if isinstance(self._outputs.link, Log):
            with self._naming_divergence():
                _check_exponents(solver, self._outputs)
        solver.warn()
        if net.stop_reason_ == "max_iter" and options.warns_at_max_iter:
            curves = net.scaled_curves_
            _warn_if_cut_short(curves["valid_loss"] or curves["train_loss"], options)
        if not solver.split.is_unseen:  # The validation loss is then a training error.
            net.curves_["valid_loss"] = []
        net.module_.zero_grad()
        state = {"solver": solver.get_state(), "callbacks": progress_of(net)}
        net.release_data()
        return state

    @contextmanager
    def _naming_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            raise ValueError(f"Training diverged: {error}. {_remedy(self.solver)}.") from error


def _monitors(solver: Solver, earlier: Network | None) -> list:
    options, split, monitors = solver.options, solver.split, list[Any]()
    validates = split.validation is not None and options.early_stopping
    patience = options.n_iter_no_change or math.inf
    if not solver.stops_itself and (validates or patience < math.inf):
        watched = "valid_loss" if validates else "train_loss"
        # Rows that the earlier network was trained on would always favour it.
        keeps_start = validates and earlier is not None and split.is_unseen
        monitors.append(Plateau(watched, options.tol, patience, validates, keeps_start))
    monitors.append(Deadline(solver.clock))
    if options.verbose:
        monitors.append(
            ProgressBar(type(solver).__name__, None if solver.stops_itself else options.max_iter)
        )
    return monitors


def _sample_loss(solver: Solver, network: Network | None) -> float:
    """On a few training rows. Without a network, the loss of predicting 0."""
    rows = solver.split.train.thinned(solver.network.chunk_rows)
    outputs = rows.outputs_of(network) if network else rows.y.new_zeros(1, *rows.y.shape)
    return float(solver.loss.measure(outputs, rows)[0].mean()) / len(rows.weight)


def _check_divergence(solver: Solver, before: float, curve: list[float]) -> None:
    after, bound = _sample_loss(solver, solver.network), max(before, _sample_loss(solver, None), 1)
    peak = max(curve, default=0.0)
    if not after < _WORSE * bound or (peak > _BLOWN_UP * bound and curve[-1] > before):
        raise FloatingPointError(f"the loss grew from {before:.3g} to {max(after, peak):.3g}")


def _check_exponents(solver: Solver, scaler: OutputScaler) -> None:
    """Where the network gives a logarithm, a moderate loss can hide an absurd prediction."""
    rows = solver.split.train
    outputs = rows.outputs_of(solver.network).mean(0).cpu().double()
    largest = scaler.unscaled(outputs).amax(0)
    targets = scaler.unscaled_targets(rows.y.cpu().double())
    low, high = targets.where(targets > 0, torch.inf).amin(0), targets.amax(0)
    is_wild = (largest < low / _WILD_FACTOR) | (largest > high * _WILD_FACTOR)
    # An output may be all zeros in a later batch, which then shows nothing of its range.
    if (is_wild := is_wild & (high > 0)).any():
        fault = (
            f"its largest prediction is {largest[is_wild][0]:.3g}, and the largest target "
            f"{high[is_wild][0]:.3g}"
        )
        if not solver.options.streaming:
            raise FloatingPointError(fault)
        # Later passes can still bring it back, which an error would rule out.
        message = f"Training is diverging: {fault}. {_remedy(solver)}."
        warnings.warn(message, ConvergenceWarning, stacklevel=6)


def _remedy(solver: Solver) -> str:
    options = solver.options
    remedy = "Use solver='adam'"
    if solver.has_learning_rate:
        remedy = f"Lower learning_rate_init (it is {options.learning_rate_init:g})"
    return remedy if options.standardize else f"{remedy}, or set standardize=True"


def _warn_if_cut_short(curve: list[float], options: Options) -> None:
    """Warn if the last tenth of the watched loss was still an improvement."""
    if len(curve) < options.max_iter:  # the work budget ran out first
        return
    recent = max(1, len(curve) // 10)
    if min(curve[-recent:]) < min(curve[:-recent], default=math.inf) * (1 - options.tol):
        message = f"The loss was still falling after max_iter={options.max_iter}. Raise it."
        warnings.warn(message, ConvergenceWarning, stacklevel=6)
