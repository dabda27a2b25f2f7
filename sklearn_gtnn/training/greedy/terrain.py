"""Where to centre candidate neurons, and which ways they might face."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.training.gauss_newton.least_squares import with_bias
from sklearn_gtnn.training.gauss_newton.matrices import factorize
from sklearn_gtnn.training.greedy.sites import Site


@dataclass(frozen=True)
class Terrain:
    """Arrays (rows or candidates, the layer's inputs)."""

    #: A sample of all rows.
    inputs: np.ndarray
    #: Their weighted mean, of shape (inputs,).
    middle: np.ndarray
    centres: np.ndarray
    #: One array for each way of choosing a direction.
    directions: list[np.ndarray]


def survey(site: Site, count: int, rng: np.random.Generator) -> Terrain:
    """Pick centres in proportion to the squared residual."""
    odds = _array(site.residual.square().sum(1)) + 1e-300
    rows = rng.choice(len(odds), count, p=odds / odds.sum())
    inputs, slopes = _array(site.inputs), _array(site.slopes)
    known = _array(site.layer.maps.weight[0].T)
    # Inputs that the network has no use for are seldom tried.
    relevance = np.sqrt((slopes**2).mean(0))
    relevance += 0.1 * relevance.mean() + 1e-30
    axes = rng.choice(len(relevance), count, p=relevance / relevance.sum())
    directions = [
        (axes[:, None] == np.arange(len(relevance))).astype(float),
        rng.standard_normal((count, len(relevance))) * relevance,
        slopes[rows],
        known[rng.integers(len(known), size=count)],
    ]
    if site.index > 0:
        directions += _readouts(site, rows, rng)
    middle = _array((site.root.square() * site.inputs).sum(0))
    return Terrain(inputs[rng.integers(len(inputs), size=256)], middle, inputs[rows], directions)


def _readouts(site: Site, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Mixes of a deep layer's inputs that imitate a squared distance, a ridge, or the target."""
    x = site.rows.x
    features = with_bias(site.inputs) * site.root
    targets = torch.cat([x, x.square().sum(1, keepdim=True), site.rows.y[:, :1]], 1) * site.root
    gram = features.T @ features
    fits = torch.cholesky_solve(features.T @ targets, factorize(gram, 1e-9 * gram.diagonal()))
    coordinates, (squares, target) = np.split(_array(fits[:-1].T), [x.shape[1]])
    # Distances are from the candidate's own row, or from the middle of the data.
    origins = _array(x)[rows] * (rng.random((len(rows), 1)) < 0.7)
    distances = squares - 2 * np.einsum("ci,ij->cj", origins, coordinates)
    ridges = rng.standard_normal(origins.shape) * (rng.random(origins.shape) < 0.6)
    ridges = np.einsum("ci,ij->cj", ridges, coordinates)
    return [distances, distances, ridges, np.tile(target, (len(rows), 1))]


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()
