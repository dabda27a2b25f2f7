"""The proposal distribution of candidate neurons.

It is a mixture of simple choices. Each is made at even odds, or now and then.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.greedy.candidates import Candidates, form_gradient, log_uniform
from sklearn_gtnn.methods.greedy.sites import Site
from sklearn_gtnn.nn import GeneralLayer
from sklearn_gtnn.training.gauss_newton.least_squares import with_bias
from sklearn_gtnn.training.gauss_newton.matrices import factorize

_EVEN, _NOW_AND_THEN = 0.5, 0.25
# Slopes, in deviations of the inputs: nearly flat, the gentlest that bends, and a moderate one.
_FLAT, _GENTLEST, _MODERATE = 0.03, 0.3, 10.0
# With these activations a neuron's steepness is the same thing as its output weight.
_SCALE_FREE = ("relu", "identity")
# These make a step by themselves, and need no pairs. Others make one over this much of their range.
_STEPS, _BEND = ("tanh", "logistic"), 3.0
_SPREAD_ROWS = 256
# Far above the denormal numbers, on which arithmetic is a hundred times slower.
_TINY = 1e-30


def propose(site: Site, count: int, steepest: float, rng: np.random.Generator) -> Candidates:
    """Fresh neurons and moved copies of the layer's own, at rows drawn by squared residual."""
    layer, inputs = site.layer, _array(site.inputs)
    odds = _array(site.residual.square().sum(1)) + _TINY
    rows = rng.choice(len(odds), count, p=odds / odds.sum())
    sample = inputs[rng.integers(len(inputs), size=_SPREAD_ROWS)]
    is_copy = rng.random(count) < _NOW_AND_THEN
    fresh = _fresh(site, inputs[rows], sample, _directions(site, rows, rng), steepest, rng)
    pool = fresh.take(~is_copy).join(_moved_copies(layer, inputs[rows[is_copy]], rng))
    is_pair = (rng.random(count) < _NOW_AND_THEN) & (layer.activation not in _STEPS)
    gap = np.full(count, _BEND)
    if layer.activation in _SCALE_FREE:
        gap = _deviations(sample, pool.slopes[:, 0]) / log_uniform(rng, 1, steepest, count)
    return replace(pool, gap=gap * is_pair).shifted(-gap * is_pair / 2)


def _directions(site: Site, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(ways, candidates, inputs): along an axis, at random, up the slope, or as a neuron faces."""
    slopes, known = _array(site.slopes), _array(site.layer.maps.weight[0].T)
    # Inputs that the network has no use for are seldom tried.
    relevance = np.sqrt((slopes**2).mean(0))
    relevance += relevance.mean() / 10 + _TINY
    axes = rng.choice(len(relevance), len(rows), p=relevance / relevance.sum())
    ways = [
        axes[:, None] == np.arange(len(relevance)),
        rng.standard_normal((len(rows), len(relevance))) * relevance,
        slopes[rows],
        known[rng.integers(len(known), size=len(rows))],
    ]
    return np.stack(ways + (_readouts(site, rows, rng) if site.index else []))


def _readouts(site: Site, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Mixes of a deep layer's inputs that imitate a squared distance, a ridge, or the target."""
    x = site.rows.x
    features = with_bias(site.inputs) * site.root
    targets = torch.cat([x, x.square().sum(1, keepdim=True), site.rows.y[:, :1]], 1) * site.root
    gram = features.T @ features
    fits = torch.cholesky_solve(features.T @ targets, factorize(gram, 1e-9 * gram.diagonal()))
    coordinates, (squares, target) = np.split(_array(fits[:-1].T), [x.shape[1]])
    # Distances are from the candidate's own row, or from the middle of the data.
    origins = _array(x)[rows] * (rng.random((len(rows), 1)) > _NOW_AND_THEN)
    distances = squares - 2 * np.einsum("ci,ij->cj", origins, coordinates)
    ridges = np.einsum("ci,ij->cj", rng.standard_normal(origins.shape), coordinates)
    return [distances, distances, ridges, np.tile(target, (len(rows), 1))]


def _moved_copies(layer: GeneralLayer, centres: np.ndarray, rng: np.random.Generator) -> Candidates:
    """Keep all that a neuron has learned, but move one of its factors' zeros to the centre."""
    count = len(centres)
    copies = Candidates.from_layer(layer, rng.integers(layer.width, size=count), centres)
    copies.values[np.arange(count), rng.integers(min(copies.values.shape[1], 2), size=count)] = 0
    return copies


def _fresh(
    site: Site,
    centres: np.ndarray,
    sample: np.ndarray,
    directions: np.ndarray,
    steepest: float,
    rng: np.random.Generator,
) -> Candidates:
    """Neurons that switch at their centre, with psi flat, on the same scale, or on its own."""
    neuron, (count, n_inputs) = site.layer.neuron, centres.shape

    def chance(probability: float) -> np.ndarray:
        return np.less(rng.random(count), probability)

    def sign() -> np.ndarray:
        return rng.choice([-1.0, 1.0], (count, 1))

    def direction() -> np.ndarray:
        """Scaled so that the inputs have unit deviation along it."""
        vectors = directions[rng.integers(len(directions), size=count), np.arange(count)]
        spread = _deviations(sample, vectors)
        is_usable = spread > 1e-9 * np.linalg.norm(vectors, axis=1)
        return sign() * vectors / np.where(is_usable, spread, np.inf)[:, None]

    def steepness() -> np.ndarray:
        return log_uniform(
            rng, _GENTLEST, np.where(chance(_EVEN), min(_MODERATE, steepest), steepest), count
        )

    across, scale = direction(), steepness()
    resting_maps, resting_scalars = neuron.resting_terms()
    is_scale_free = site.layer.activation in _SCALE_FREE
    # Where the affine factor is nearly flat, psi alone gives the shape: a wave, a bump, a ball.
    psi_only = chance(_NOW_AND_THEN if neuron.n_maps else 0)
    psi_flat = chance(_EVEN) & ~psi_only
    slopes = [across * np.where(psi_only, _FLAT, 1.0 if is_scale_free else scale)[:, None]]
    values = [rng.standard_normal(count) * (psi_only | (not is_scale_free))]
    for rest in resting_maps:
        own_way = chance(_NOW_AND_THEN)
        rate = np.where(chance(_EVEN) & ~own_way, scale * rng.lognormal(0, 0.5, count), steepness())
        way = np.where(own_way[:, None], direction(), across * sign())
        slopes.append(way * np.where(psi_flat, _FLAT, rate)[:, None])
        values.append(rest + rng.uniform(-np.pi, np.pi, count) * (chance(_EVEN) & ~psi_flat))
    scalars = np.where(
        psi_flat[:, None], resting_scalars, rng.standard_normal((count, neuron.n_scalars))
    )

    form = np.zeros((count, 0))
    if neuron.form:
        # A ball around the centre, or a shell through it around the middle of the data.
        is_round, is_shell = chance(_EVEN) & ~psi_flat, chance(_EVEN)
        curvature = np.where(is_shell, scale, scale**2) / max(sample.var(0).sum(), 1e-12)
        identity = np.eye(n_inputs).ravel() if neuron.form == "full" else np.ones(n_inputs)
        form = sign() * np.outer(curvature * is_round, identity)
        middle = _array((site.root.square() * site.inputs).sum(0))
        outward = form_gradient(form, centres - middle) * is_shell[:, None]
        slopes[-1] = np.where(is_round[:, None], outward, slopes[-1])
    return Candidates(
        centres, np.stack(slopes, 1), np.stack(values, 1), form, scalars, np.zeros(count)
    )


def _deviations(sample: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    # In torch, since NumPy's product would wake a second pool of threads.
    return (torch.from_numpy(sample) @ torch.from_numpy(vectors).T).numpy().std(0, ddof=1)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()
