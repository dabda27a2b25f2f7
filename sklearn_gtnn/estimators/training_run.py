"""Running a job through the skorch net, and checking how it went."""

import copy
import math
import warnings
from typing import Any

import torch
from sklearn.exceptions import ConvergenceWarning

from sklearn_gtnn.estimators.assembly import Job
from sklearn_gtnn.estimators.settings import Settings
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.growth.starts import pad
from sklearn_gtnn.training.monitors import Deadline, Plateau, ProgressBar
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.pace import StopReason
from sklearn_gtnn.training.solvers import Growth, Solver

# A fit that ends this many times worse than it began has diverged, finite or not.
_DIVERGED = 20


def run(
    job: Job, network: Network, solver: Solver, scales: list[float], state: dict
) -> tuple[GTNNNet, StopReason]:
    settings = job.settings
    net = GTNNNet(
        network,
        solver=solver,
        scales=scales,
        monitors=_monitors(job, solver),
        callbacks=copy.deepcopy(job.callbacks) or None,
        max_epochs=settings.max_iter,
        lr=settings.learning_rate_init,
        device=settings.device,
    ).initialize()
    solver.set_state(state)
    before = max(_sample_losses(job, network))
    try:
        reason = net.train(job.train, job.validation, job.clock)
        after, _ = _sample_losses(job, network)
        if not after < (_DIVERGED * before if _may_overshoot(settings) else math.inf):
            raise FloatingPointError(f"the loss grew from {before:.3g} to {after:.3g}")
    except FloatingPointError as error:
        remedy = f"Lower learning_rate_init (it is {settings.learning_rate_init:g})"
        remedy += "" if settings.standardize else ", or set standardize=True"
        raise ValueError(f"Training diverged: {error}. {remedy}.") from error
    if isinstance(solver, Growth) and settings.exact_width:
        pad(network, settings.shapes[0].widths, job.rng)
    network.zero_grad()
    net.release_data()
    return net, reason


def _may_overshoot(settings: Settings) -> bool:
    """Whether a rise of the loss means too high a rate. Unscaled data raises it at any rate."""
    is_raised = settings.learning_rate_init > settings.recipe.learning_rate
    return settings.solver in ("adam", "muon") and (settings.standardize or is_raised)


def _monitors(job: Job, solver: Solver) -> list:
    settings, monitors = job.settings, list[Any]()
    validates = job.validation is not None and settings.early_stopping
    # Growth judges its own rounds, and keeps its own best state.
    if not isinstance(solver, Growth) and not job.streaming:
        patience = settings.n_iter_no_change or math.inf
        if validates or patience < math.inf:
            watched = "valid_loss" if validates else "train_loss"
            monitors.append(Plateau(watched, settings.tol, patience, restore=validates))
    monitors.append(Deadline(job.clock))
    if settings.verbose:
        monitors.append(ProgressBar(None if settings.grows else settings.max_iter))
    return monitors


@torch.no_grad()
def _sample_losses(job: Job, network: Network) -> tuple[float, float]:
    """On a few training rows: the network's loss, and that of predicting 0 give or take 1."""
    rows = job.train.thinned(network.chunk_rows)
    weight = rows.weight.mean(0) / rows.y.shape[1]
    loss, size = ((weight * e.square()).sum() for e in (network(rows.x) - rows.y, rows.y))
    return float(loss), 1 + float(size)


def warn_if_cut_short(curve: list[float], settings: Settings) -> None:
    """Warn if the last tenth of the watched loss was still an improvement."""
    # Growth winds down a little before max_iter; far before it, its allowance was the limit.
    if not settings.recipe.watches_loss or len(curve) < 0.8 * settings.max_iter:
        return
    recent = max(1, len(curve) // 10)
    if min(curve[-recent:]) < min(curve[:-recent], default=math.inf) * (1 - settings.tol):
        message = f"The loss was still falling after max_iter={settings.max_iter}. Raise it."
        warnings.warn(message, ConvergenceWarning, stacklevel=6)
