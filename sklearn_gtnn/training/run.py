"""Running a solver through the skorch net, and checking how it went."""

import copy
import math
import warnings
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.monitors import Deadline, Plateau, ProgressBar
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers import Solver

# A fit that ends this many times worse than it began has diverged, finite or not.
_DIVERGED = 20


def train(solver: Solver, network: Network | None, scales: list[float], state: dict) -> GTNNNet:
    """`network` is one to go on training, or None for a new one."""
    options, rows = solver.options, solver.split.train
    network = solver.build(network)
    net = GTNNNet(
        network,
        solver=solver,
        scales=scales,
        monitors=_monitors(solver),
        callbacks=copy.deepcopy(list(options.callbacks)) or None,
        max_epochs=options.max_iter,
        lr=options.learning_rate_init,
        device=str(rows.x.device),
    ).initialize()
    solver.set_state(state)
    before = max(_sample_losses(rows, network))
    try:
        net.train()
        after, _ = _sample_losses(rows, network)
        if not after < (_DIVERGED * before if options.may_overshoot else math.inf):
            raise FloatingPointError(f"the loss grew from {before:.3g} to {after:.3g}")
    except FloatingPointError as error:
        remedy = f"Lower learning_rate_init (it is {options.learning_rate_init:g})"
        remedy += "" if options.standardize else ", or set standardize=True"
        raise ValueError(f"Training diverged: {error}. {remedy}.") from error
    if net.stop_reason_ == "max_iter" and options.warns_at_max_iter:
        _warn_if_cut_short(net.curve("valid_loss") or net.curve("train_loss"), options)
    network.zero_grad()
    net.solver = None  # and with it the rows, which a fitted estimator shouldn't keep alive
    return net


def _monitors(solver: Solver) -> list:
    options, monitors = solver.options, list[Any]()
    validates = solver.split.validation is not None and options.early_stopping
    patience = options.n_iter_no_change or math.inf
    if not solver.stops_itself and (validates or patience < math.inf):
        watched = "valid_loss" if validates else "train_loss"
        monitors.append(Plateau(watched, options.tol, patience, restore=validates))
    monitors.append(Deadline(solver.clock))
    if options.verbose:
        monitors.append(ProgressBar(None if solver.stops_itself else options.max_iter))
    return monitors


@torch.no_grad()
def _sample_losses(rows: Rows, network: Network) -> tuple[float, float]:
    """On a few training rows: the network's loss, and that of predicting 0 give or take 1."""
    rows = rows.thinned(network.chunk_rows)
    weight = rows.weight.mean(0) / rows.y.shape[1]
    loss, size = ((weight * e.square()).sum() for e in (network(rows.x) - rows.y, rows.y))
    return float(loss), 1 + float(size)


def _warn_if_cut_short(curve: list[float], options: Options) -> None:
    """Warn if the last tenth of the watched loss was still an improvement."""
    # Growth winds down a little before max_iter; far before it, its allowance was the limit.
    if len(curve) < 0.8 * options.max_iter:
        return
    recent = max(1, len(curve) // 10)
    if min(curve[-recent:]) < min(curve[:-recent], default=math.inf) * (1 - options.tol):
        message = f"The loss was still falling after max_iter={options.max_iter}. Raise it."
        warnings.warn(message, ConvergenceWarning, stacklevel=6)
