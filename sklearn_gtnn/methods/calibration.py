"""Setting a model's `Uncertainty` from its errors on rows that it wasn't fitted to."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.random_features.distance import distance_posterior
from sklearn_gtnn.methods.random_features.fitting import Fit
from sklearn_gtnn.methods.random_features.solver import RandomFeatures
from sklearn_gtnn.model.local_noise import COVERAGE, Profile, fit_profiles, noise_factors
from sklearn_gtnn.model.uncertainty import Uncertainty, last_features
from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.scaling import quantiles
from sklearn_gtnn.training.gauss_newton.matrices import factorize
from sklearn_gtnn.training.rows import Rows, Split
from sklearn_gtnn.training.solvers import Solver

_MAX_ROWS = 4000
# ±1.645 deviations hold 90% of a normal variable, and are made to hold 90% of held-out errors.
_DEVIATIONS = 1.645
# Where this share of the targets are equal, the others are rare events.
_USUAL_SHARE = 0.8
# Fewer errors than this have no such quantile.
_FEW_ERRORS = 10
# The scales were fitted to the rows that are left out too, so the errors on new rows are larger: by
# this factor, and this much more for each scale per row. Both are measured on small designs.
_USUAL_OPTIMISM, _OPTIMISM_PER_SCALE = 1.25, 0.75
# A factor with more rows than this outweighs the rest of a small model's file. Its rounding changes
# the doubt by less than about this share.
_LARGE_FACTOR, _FACTOR_TOLERANCE = 40, 0.02


@torch.no_grad()
def calibrate(network: Network, solver: Solver, earlier: Uncertainty | None) -> Uncertainty:
    x, outputs, errors, weight = _training_errors(network, solver)
    is_rare, trained = _has_rare_events(solver), _trained_variance(solver, errors, weight)
    profiles = fit_profiles(x, outputs, errors, weight, is_rare)
    uncertainty = _on_average(network, solver, earlier, trained, profiles)
    noise = np.maximum(uncertainty.noise, np.sqrt(trained) * is_rare)
    return replace(uncertainty, noise=noise, profiles=profiles)


def _on_average(
    network: Network,
    solver: Solver,
    earlier: Uncertainty | None,
    trained: np.ndarray,
    profiles: tuple[Profile, ...],
) -> Uncertainty:
    """With the noise that the `profiles` scale. `trained` is the training errors' variance."""
    split, fit = solver.split, solver.fit if isinstance(solver, RandomFeatures) else None
    if fit is not None and fit.posterior is not None:
        return _own_posterior(fit)
    if fit is not None:
        variance = _variance(fit.errors, fit.weight) + fit.imitation_loss / len(trained)
    else:
        variance = trained if earlier is None else earlier.on_new_rows(trained)
        variance = _held_out_variance(network, solver, variance, earlier is None, profiles)
    uncertainty = Uncertainty(np.sqrt(variance), None, (variance - trained).clip(0))
    if solver.grows:
        posterior = distance_posterior(
            network, split.whole or split.train, variance.mean(), solver.rng
        )
        return replace(uncertainty, posterior=posterior)
    factor = _factor(_gram(network, split.train, len(split.train)), variance)
    return replace(uncertainty, factor=_rounded(factor))


@torch.no_grad()
def recalibrate(
    earlier: Uncertainty, network: Network, solver: Solver, seen: float, share: float, n_rows: int
) -> Uncertainty:
    """Move by a `share` towards what a batch shows. A part of it, `seen`, was fitted before."""
    rows = solver.split.train
    trained = _trained_variance(solver, *_training_errors(network, solver)[2:])
    variance = seen * earlier.on_new_rows(trained) + (1 - seen) * trained
    variance = share * variance + (1 - share) * earlier.noise**2
    if earlier.factor is None or (gram := _gram(network, rows, n_rows)) is None:
        return replace(earlier, noise=np.sqrt(variance))
    factor = torch.from_numpy(earlier.factor)
    gram = share * gram + (1 - share) * factor @ factor.T
    return replace(earlier, noise=np.sqrt(variance), factor=_factor(gram, share * variance))


def _own_posterior(fit: Fit) -> Uncertainty:
    """Widened until it holds the leave-one-out errors."""
    assert fit.posterior is not None
    ratios = np.sqrt(_variance(fit.errors / fit.deviations.clamp(min=1e-300), fit.weight))
    noise = (ratios.clip(1) * fit.noise.numpy()) ** 2 + fit.imitation_loss / len(ratios)
    # So few errors give a rough ratio, which is therefore taken only halfway.
    optimism = _USUAL_OPTIMISM + _OPTIMISM_PER_SCALE * min(len(fit.vector) / len(fit.errors), 1)
    amplitudes = fit.posterior.amplitudes * torch.from_numpy(ratios).sqrt() * optimism
    return Uncertainty(np.sqrt(noise), None, None, replace(fit.posterior, amplitudes=amplitudes))


def _held_out_variance(
    network: Network,
    solver: Solver,
    otherwise: np.ndarray,
    is_first: bool,
    profiles: tuple[Profile, ...],
) -> np.ndarray:
    """On validation rows that were never trained on, as far as there are any."""
    split: Split = solver.split
    if (rows := split.validation) is None:
        return otherwise
    weight = rows.weight if split.is_fresh is None else rows.weight * split.is_fresh
    if not (n_fresh := int((weight > 0).sum()) / rows.team):
        return otherwise
    outputs = rows.team_means(rows.outputs_of(network))
    errors = solver.held_out_errors
    errors = solver.loss.errors(outputs, rows.y) if errors is None else errors
    if profiles:
        members = zip(rows.x.expand(len(outputs), -1, -1).cpu(), outputs.cpu(), strict=True)
        factors = [noise_factors(profiles, x.numpy(), means.numpy()) for x, means in members]
        errors = errors / errors.new_tensor(np.stack(factors))
    share = 1 if is_first else min(1, n_fresh / (2 * _FEW_ERRORS))
    return share * _variance(errors, weight) + (1 - share) * otherwise


def _training_errors(network: Network, solver: Solver) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Some training rows' inputs, outputs, errors and weights."""
    rows = solver.split.train.thinned(min(_MAX_ROWS, 4 * network.chunk_rows))
    outputs = rows.outputs_of(network).mean(0)
    return rows.x, outputs, solver.loss.errors(outputs, rows.y), rows.weight.mean(0)


def _has_rare_events(solver: Solver) -> np.ndarray:
    """For each output, whether nearly all targets are equal, as where a yes is rare."""
    y = solver.split.train.thinned(_MAX_ROWS).y.cpu().numpy()
    return (y == np.median(y, axis=0)).mean(0) >= _USUAL_SHARE


def _trained_variance(solver: Solver, errors: Tensor, weight: Tensor) -> np.ndarray:
    """A quantile of the errors would miss rare events, so those get the mean square."""
    squares = (errors.cpu().double().square() * weight.cpu()).sum(0) / weight.cpu().sum()
    return np.where(_has_rare_events(solver), squares.numpy(), _variance(errors, weight))


def _variance(errors: Tensor, weights: Tensor) -> np.ndarray:
    """That of the normal variable whose central interval holds as many of the errors."""
    weight = weights.flatten().cpu().double().numpy()
    sizes, weight = (
        errors.abs().flatten(0, -2).cpu().double().numpy()[weight > 0],
        weight[weight > 0],
    )
    if len(sizes) < _FEW_ERRORS:
        return np.average(sizes**2, axis=0, weights=weight)
    return (quantiles(sizes, weight, [COVERAGE])[0] / _DEVIATIONS) ** 2


def _gram(network: Network, rows: Rows, n_rows: int) -> Tensor | None:
    """For a single network, as if there were `n_rows` like these."""
    if len(rows.weight) > 1:
        return None
    rows = rows.thinned(_MAX_ROWS)
    features = torch.cat([last_features(network, x) for x in rows.x.split(network.chunk_rows)])
    features = (features * (rows.weight[0] * n_rows).sqrt()).cpu().double()
    return features.T @ features


def _factor(gram: Tensor | None, variance: np.ndarray) -> np.ndarray | None:
    # The ridge is a prior of unit size on the output weights.
    return None if gram is None else factorize(gram, float(variance.mean()) + 1e-30).numpy()


def _rounded(factor: np.ndarray | None) -> np.ndarray | None:
    """To multiples of a power of 2, which compress well.

    Errors E change ‖factor⁻¹·features‖ by a share of at most ‖E‖ / σ, where σ is the least singular
    value, and ‖E‖ is about step·√rows / 2.
    """
    if factor is None or len(factor) <= _LARGE_FACTOR or not np.isfinite(factor).all():
        return factor
    least = max(np.linalg.svd(factor, compute_uv=False)[-1], 1e-30)
    step = 2 ** np.floor(np.log2(2 * _FACTOR_TOLERANCE * least / len(factor) ** 0.5))
    return np.round(factor / step) * step + 0.0  # which turns -0 into 0
