"""The first generation of candidates: fresh neurons, and moved copies of the layer's own."""

from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.nn import GeneralLayer
from sklearn_gtnn.training.greedy.candidates import Candidates, form_gradient, log_uniform
from sklearn_gtnn.training.greedy.terrain import Terrain

# With these activations a neuron's steepness is the same thing as its output weight.
_SCALE_FREE = ("relu", "identity")
# These make a step by themselves, and need no pairs.
_STEPS = ("tanh", "logistic")


def propose(
    layer: GeneralLayer, terrain: Terrain, steepest: float, rng: np.random.Generator
) -> Candidates:
    count = len(terrain.centres)
    is_copy = rng.random(count) < 0.25
    fresh = _fresh(layer, terrain, steepest, rng)
    pool = fresh.take(~is_copy).join(_moved_copies(layer, terrain.centres[is_copy], rng))
    is_pair = (rng.random(count) < 0.3) & (layer.activation not in _STEPS)
    gap = np.full(count, 3.0)
    if layer.activation in _SCALE_FREE:
        gap = _deviations(terrain, pool.slopes[:, 0]) / log_uniform(rng, 1, steepest, count)
    return replace(pool, gap=gap * is_pair).shifted(-gap * is_pair / 2)


def _moved_copies(layer: GeneralLayer, centres: np.ndarray, rng: np.random.Generator) -> Candidates:
    """Keep all that a neuron has learned, but move one of its factors' zeros to the centre."""
    count = len(centres)
    copies = Candidates.from_layer(layer, rng.integers(layer.width, size=count), centres)
    copies.values[np.arange(count), rng.integers(min(copies.values.shape[1], 2), size=count)] = 0
    return copies


def _fresh(
    layer: GeneralLayer, terrain: Terrain, steepest: float, rng: np.random.Generator
) -> Candidates:
    """Neurons that switch at their centre, with psi flat, on the same scale, or on its own."""
    neuron = layer.neuron
    count, n_inputs = terrain.centres.shape

    def chance(probability: float) -> np.ndarray:
        return np.less(rng.random(count), probability)

    def sign() -> np.ndarray:
        return rng.choice([-1.0, 1.0], (count, 1))

    def direction() -> np.ndarray:
        """Scaled so that the inputs have unit deviation along it."""
        way = rng.integers(len(terrain.directions), size=count)
        vectors = np.stack(terrain.directions)[way, np.arange(count)]
        spread = _deviations(terrain, vectors)
        is_usable = spread > 1e-9 * np.linalg.norm(vectors, axis=1)
        return sign() * vectors / np.where(is_usable, spread, np.inf)[:, None]

    def steepness() -> np.ndarray:
        return log_uniform(rng, 0.3, np.where(chance(0.5), min(10.0, steepest), steepest), count)

    across, scale = direction(), steepness()
    resting_maps, resting_scalars = neuron.resting_terms()
    is_scale_free = layer.activation in _SCALE_FREE
    # Where the affine factor is nearly flat, psi alone gives the shape: a wave, a bump, a ball.
    psi_only = chance(0.25 if neuron.n_maps else 0)
    psi_flat = chance(0.55) & ~psi_only
    slopes = [across * np.where(psi_only, 0.02, 1.0 if is_scale_free else scale)[:, None]]
    values = [rng.standard_normal(count) * (psi_only | (not is_scale_free))]
    for rest in resting_maps:
        own_way = chance(0.3)
        rate = np.where(chance(0.6) & ~own_way, scale * rng.lognormal(0, 0.5, count), steepness())
        rate = np.where(chance(0.2), log_uniform(rng, 0.1, 1, count), rate)
        way = np.where(own_way[:, None], direction(), across * sign())
        slopes.append(way * np.where(psi_flat, 0.05, rate)[:, None])
        values.append(rest + 1.5 * rng.standard_normal(count) * (chance(0.6) & ~psi_flat))
    scalars = np.where(
        psi_flat[:, None], resting_scalars, rng.standard_normal((count, neuron.n_scalars))
    )

    form = np.zeros((count, 0))
    if neuron.form:
        # A ball around the centre, or a shell through it around the middle of the data.
        is_round, is_shell = chance(0.5) & ~psi_flat, chance(0.5)
        curvature = np.where(is_shell, scale, scale**2) / max(terrain.inputs.var(0).sum(), 1e-12)
        identity = np.eye(n_inputs).ravel() if neuron.form == "full" else np.ones(n_inputs)
        form = sign() * np.outer(curvature * is_round, identity)
        outward = form_gradient(form, terrain.centres - terrain.middle) * is_shell[:, None]
        slopes[-1] = np.where(is_round[:, None], outward, slopes[-1])
    return Candidates(
        terrain.centres, np.stack(slopes, 1), np.stack(values, 1), form, scalars, np.zeros(count)
    )


def _deviations(terrain: Terrain, vectors: np.ndarray) -> np.ndarray:
    # In torch, since NumPy's product would wake a second pool of threads.
    return (torch.from_numpy(terrain.inputs) @ torch.from_numpy(vectors).T).std(0).numpy()
