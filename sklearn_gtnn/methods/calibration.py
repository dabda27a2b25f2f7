"""Setting a model's `Uncertainty` from its errors on rows that it wasn't fitted to."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.random_features.average import Fit
from sklearn_gtnn.methods.random_features.distance import distance_posterior, n_anchors
from sklearn_gtnn.methods.random_features.solver import RandomFeatures
from sklearn_gtnn.model.local_noise import Profile, fit_profiles, noise_factors
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.nn import Network
from sklearn_gtnn.settings.sizing import FEWEST_TO_SPLIT
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers import Solver

_MAX_ROWS = 4000
# A warm start's held-out errors replace what was known before once there are this many.
_ENOUGH_ERRORS = 20
# Of the errors' variance, at least this share is doubt.
_LEAST_MISFIT = 0.03
# The correlations between outputs are kept to this rank.
_MOST_LOADINGS = 16


@dataclass(frozen=True)
class _Errors:
    """For some rows: their scaled inputs, the outputs and their errors, and weights of sum 1."""

    x: np.ndarray
    outputs: np.ndarray
    errors: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, x: Tensor, outputs: Tensor, errors: Tensor, weight: Tensor) -> "_Errors":
        """Members, if they have an axis, become more rows. Rows of no weight are dropped."""
        parts = x.expand(*errors.shape[:-1], -1), outputs, errors, weight / weight.sum()
        is_kept = weight[..., 0] > 0
        *arrays, weights = (part[is_kept].cpu().double().numpy() for part in parts)
        return cls(*arrays, weights[:, 0])  # type: ignore[call-arg]

    def factors(self, profiles: tuple[Profile, ...]) -> np.ndarray:
        return noise_factors(profiles, self.x, self.outputs)

    def variance(self, profiles: tuple[Profile, ...]) -> np.ndarray:
        """That which, times the profiles, gives the mean squared error."""
        return (self.weight @ self.errors**2) / (self.weight @ self.factors(profiles) ** 2)


@torch.no_grad()
def calibrate(network: Network, solver: Solver, earlier: Uncertainty | None) -> Uncertainty:
    if isinstance(solver, RandomFeatures) and solver.fit.has_posterior:
        return _of_random_features(solver.fit)
    rows, training = solver.split.whole or solver.split.train, _training_errors(network, solver)
    profiles = _profiles(training, solver.split.train.y) if solver.loss.has_noise_profiles else ()
    trained = training.variance(profiles)
    variance = trained if earlier is None else earlier.on_new_rows(trained)
    held_out, count = _held_out_errors(network, solver)
    if held_out is not None:
        share = 1 if earlier is None else min(1, count / _ENOUGH_ERRORS)
        # A variance from few errors is itself uncertain, which widens as in Student's t.
        measured = held_out.variance(profiles) * (1 + 2 / count)
        variance = share * measured + (1 - share) * variance
    elif earlier is None and len(rows) < FEWEST_TO_SPLIT:
        # So few rows can be matched exactly, which shows nothing.
        variance = rows.y.cpu().double().var(0, correction=0).numpy()
    if isinstance(solver, RandomFeatures):
        variance = variance + solver.fit.imitation_loss / len(variance)
    anchors = rows.x[_some(len(rows), n_anchors(rows.x.shape[1]), solver.rng)]
    uncertainty = _by_distance(network, anchors, np.maximum(variance, trained), trained, solver)
    loadings = _loadings((held_out if held_out and count >= _ENOUGH_ERRORS else training).errors)
    noise = np.maximum(_of_a_new_row(uncertainty.noise**2, rows), _least_noise(solver))
    return replace(uncertainty, noise=noise, profiles=profiles, loadings=loadings)


@torch.no_grad()
def recalibrate(
    earlier: Uncertainty, network: Network, solver: Solver, seen: float, share: float, n_rows: int
) -> Uncertainty:
    """Move by a `share` towards what a batch shows. A part of it, `seen`, was fitted before.

    `n_rows` is how many the model has learned from by now.
    """
    rows, rng = solver.split.train, solver.rng
    trained = _training_errors(network, solver).variance(earlier.profiles)
    variance = seen * earlier.on_new_rows(trained) + (1 - seen) * trained
    variance = share * variance + (1 - share) * earlier.error**2
    if earlier.optimism is None:  # its doubt is a posterior of its own, which a batch can't update
        return replace(earlier, noise=np.sqrt((variance - earlier.misfit**2).clip(0)))
    # As in reservoir sampling, every row so far is as likely to be an anchor.
    old = earlier.posterior.anchors if earlier.posterior else rows.x[:0].cpu()
    count = n_anchors(rows.x.shape[1])
    n_new = max(rng.binomial(count, min(len(rows) / n_rows, 1)), count - len(old))
    new = rows.x[_some(len(rows), n_new, rng)].cpu()
    anchors = torch.cat([old[_some(len(old), count - len(new), rng)], new])
    found = _by_distance(network, anchors, variance, (variance - earlier.optimism).clip(0), solver)
    kept = {name: getattr(earlier, name) for name in ("profiles", "loadings", "optimism")}
    # A few shares may all be 0 or 1 by chance, so the earlier rows must have been too.
    least = _least_noise(solver)
    noise = np.maximum(found.noise, least * (earlier.noise >= least))
    return replace(found, noise=noise, **kept)


def _least_noise(solver: Solver) -> np.ndarray:
    return solver.loss.least_noise(solver.split.train.y).cpu().double().numpy()


def _of_random_features(fit: Fit) -> Uncertainty:
    """Their own posterior and noise, each widened as the leave-one-out errors ask."""
    posterior, left_out = fit.posterior(), _left_out_errors(fit)
    factors = left_out.factors(tilt := fit.tilt(left_out.outputs))
    levelled = replace(left_out, errors=left_out.errors / factors)
    profiles = tilt + _profiles(levelled, fit.task.rows.y)
    noise = left_out.weight @ (fit.noises.numpy() / factors**2) * fit.noise_widening.numpy()
    widening = fit.widening
    return Uncertainty(
        noise=_of_a_new_row(noise, fit.task.rows),
        spread=widening.numpy() if len(fit.members) > 1 and fit.imitation is None else None,
        misfit=np.full_like(noise, (fit.imitation_loss / len(noise)) ** 0.5),
        profiles=profiles,
        posterior=replace(posterior, amplitudes=posterior.amplitudes * widening.sqrt()),
        loadings=_loadings((fit.errors / fit.variances.sqrt()).numpy()),
    )


def _by_distance(
    network: Network, anchors: Tensor, variance: np.ndarray, trained: np.ndarray, solver: Solver
) -> Uncertainty:
    """For errors of this `variance` on new rows, and of the variance `trained` on fitted ones.

    A smoother of leverage h has errors of σ²(1 - h) and σ² / (1 - h) on the two. So the noise's
    variance σ² is their geometric mean, and the rest is doubt.
    """
    misfit = np.maximum(variance - np.sqrt(variance * trained), _LEAST_MISFIT * variance)
    seed = int(solver.rng.integers(2**32))
    return Uncertainty(
        noise=np.sqrt(variance - misfit),
        misfit=np.sqrt(misfit),
        posterior=distance_posterior(network, anchors, float(misfit.mean()), seed),
        optimism=variance - trained,
    )


def _of_a_new_row(variance: np.ndarray, rows: Rows) -> np.ndarray:
    """The noise's std, given its weighted `variance`. Weights favour rows with short error bars."""
    if rows.variance is None:
        return np.sqrt(variance)
    known, weight = (part.cpu().double().numpy() for part in (rows.variance, rows.weight[:, :, 0]))
    return np.sqrt(known.mean(0) + (variance - weight.mean(0) @ known).clip(0))


def _training_errors(network: Network, solver: Solver) -> _Errors:
    rows = solver.split.train.thinned(min(_MAX_ROWS, 4 * network.chunk_rows))
    outputs = rows.outputs_of(network).mean(0)
    return _Errors.of(rows.x, outputs, solver.loss.errors(outputs, rows.y), rows.weight.mean(0))


def _held_out_errors(network: Network, solver: Solver) -> tuple[_Errors | None, int]:
    """On the rows that were never trained on, if there are any; and their number."""
    if isinstance(solver, RandomFeatures):
        return _left_out_errors(solver.fit), len(solver.fit.errors)
    split = solver.split
    if (rows := split.validation) is None:
        return None, 0
    weight = rows.weight if split.is_fresh is None else rows.weight * split.is_fresh
    if not (count := int((weight > 0).sum()) // rows.team):
        return None, 0
    outputs = rows.team_means(rows.outputs_of(network))
    errors = solver.held_out_errors
    errors = solver.loss.errors(outputs, rows.y) if errors is None else errors
    return _Errors.of(rows.x, outputs, errors * solver.widening(), weight), count


def _left_out_errors(fit: Fit) -> _Errors:
    best = fit.members[0]
    outputs = fit.task.rows.y.cpu()[best.points] - best.residuals
    return _Errors.of(best.observations.x, outputs, fit.errors, fit.weight[:, None])


def _profiles(found: _Errors, targets: Tensor) -> tuple[Profile, ...]:
    y = targets[:: 1 + len(targets) // _MAX_ROWS].cpu().numpy()
    return fit_profiles(found.x, found.outputs, found.errors, found.weight, y)


def _loadings(errors: np.ndarray) -> np.ndarray | None:
    """The leading principal components of the errors' correlations."""
    if errors.shape[1] == 1:
        return None
    errors = np.nan_to_num(errors[:: 1 + len(errors) // 500], posinf=0, neginf=0)
    errors = errors / np.linalg.norm(errors, axis=0).clip(1e-300)
    _, sizes, axes = np.linalg.svd(errors, full_matrices=False)
    return (axes.T * sizes)[:, :_MOST_LOADINGS].astype(np.float32)


def _some(n_rows: int, count: int, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.choice(n_rows, min(count, n_rows), replace=False))
