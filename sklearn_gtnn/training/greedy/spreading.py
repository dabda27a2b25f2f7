"""A shallow network with thousands of untuned neurons, fitted by linear least squares.

On a smooth function of few inputs its error falls exponentially with the neurons, as a spectral
method's does, and soon passes what tuning can reach.
"""

import copy
from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d
from torch import Tensor

from sklearn_gtnn.training.gauss_newton.least_squares import with_bias
from sklearn_gtnn.training.gauss_newton.matrices import ridge_triangle
from sklearn_gtnn.training.greedy.allowance import spreading_cost
from sklearn_gtnn.training.greedy.candidates import Candidates, log_uniform
from sklearn_gtnn.training.greedy.grower import Grower
from sklearn_gtnn.training.greedy.placement import affordable_width
from sklearn_gtnn.training.greedy.sites import Site, append_neurons
from sklearn_gtnn.training.rows import Rows

_GROWTH_RATE = 1.6
_FEWEST_NEURONS, _MOST_NEURONS = 150, 3000
_PATIENT_NEURONS = 600
_MOST_ROWS, _MOST_PARAMS = 8000, 100_000
# As a share of the present squared error. It keeps the output weights near a thousand.
_RIDGE = 1e-6


def can_spread(grower: Grower) -> bool:
    shape = grower.network.architecture
    suits = shape.depth == 2 and not shape.embedded and not grower.is_kinked
    suits = suits and grower.rows.x.dtype == torch.float64
    return suits and bool(_widths(grower))


@torch.no_grad()
def spread(source: Grower, work: float) -> Grower:
    """Add generations of neurons to a copy, each bred from the most useful of the last."""
    source.restore_best()
    grower = source.on_network(copy.deepcopy(source.network))
    grower.is_final, limit = True, grower.allowance.spent + work
    network, sample = grower.network, grower.sampler.draw(2000)
    stretch = _stretch(Site(network, 0, sample))
    odds = np.ones(network.layers[0].width)
    for generation, width in enumerate(_widths(grower)):
        shape, before = network.architecture, grower.verdict
        wider, count = replace(shape, widths=(width,)), width - shape.widths[0]
        rows = grower.sampler.draw(min(max(2000, 5 * width), _MOST_ROWS))
        ridge = _RIDGE * before.loss + grower.plan.alpha
        cost = spreading_cost(wider, len(rows), ridge)
        if cost > min(grower.allowance.left, limit - grower.allowance.spent):
            break
        parents = grower.rng.choice(len(odds), count, p=odds / odds.sum())
        children = _breed(grower, parents, stretch, 0.2 if generation else 0.7)
        append_neurons(network, 0, children.as_layer(network.layers[0]))
        odds = np.r_[np.zeros(width - count), _merits(_solve(grower, rows, ridge)[-count:])]
        grower.allowance.spent += cost
        grower.n_untuned += wider.n_params - shape.n_params - count
        grower.assess()
        # Progress starts slowly, until there are neurons enough to resolve the function.
        is_slow = grower.verdict.held_out_loss > before.held_out_loss / 2
        if grower.is_exact or (is_slow and width > _PATIENT_NEURONS):
            break
    grower.restore_best()
    return grower


def _widths(grower: Grower) -> list[int]:
    """The width after each generation. The last is all that the rows and the budget allow."""
    shape = grower.network.architecture
    affordable = affordable_width(shape, min(grower.budget, _MOST_PARAMS))
    width = min(affordable, 0.6 * len(grower.rows), _MOST_NEURONS) // 1
    widths: list[int] = []
    while width >= max(_FEWEST_NEURONS, 2 * shape.widths[0]):
        widths.insert(0, int(width))
        width /= _GROWTH_RATE
    return widths


def _stretch(site: Site) -> np.ndarray:
    """A matrix that turns round noise into unit slopes, larger where the function varies more."""
    slopes = (site.slopes * site.root).cpu()
    variances, axes = torch.linalg.eigh(slopes.T @ slopes)
    lengths = variances.clamp(min=1e-30) ** 0.25
    return (axes * lengths / lengths.norm()).T.numpy()


def _breed(grower: Grower, parents: np.ndarray, stretch: np.ndarray, novelty: float) -> Candidates:
    """Neurons about as steep as their parents or, by the chance `novelty`, of any gentle slope."""
    rng, rows, count = grower.rng, grower.rows, len(parents)
    errors = grower.verdict.residual.square().sum(1).cpu().numpy() + 1e-300
    centres = rng.choice(len(rows), count, p=(errors / errors.sum() + 1 / len(rows)) / 2)
    old = Candidates.from_layer(grower.network.layers[0], parents, rows.x.cpu().numpy()[centres])
    noise = np.einsum("cki,ij->ckj", rng.standard_normal(old.slopes.shape), stretch)
    each_map = (*old.values.shape, 1)
    turned = old.slopes + 0.3 * np.linalg.norm(old.slopes, axis=2, keepdims=True) * noise
    inherited = turned * rng.lognormal(-0.05, 0.3, each_map)
    fresh = noise * log_uniform(rng, 0.15, 6, old.values.size).reshape(each_map)
    is_fresh = rng.random(count) < novelty
    # Most move to their new centre; some stay by their parent, which may sit on a narrow feature.
    stays = (rng.random(count) < 0.3) & ~is_fresh
    values = old.values * stays[:, None] + rng.standard_normal(old.values.shape)
    return replace(old, slopes=np.where(is_fresh[:, None, None], fresh, inherited), values=values)


def _solve(grower: Grower, rows: Rows, ridge: float) -> Tensor:
    """Fit the output layer; return the share of the remaining error that each neuron removed."""
    network = grower.network
    output, size = network.output, network.layers[0].width + 1
    columns = rows.x.new_empty(len(rows), size + rows.y.shape[1])
    for chunk, part in zip(rows.chunks(256), columns.split(256), strict=True):
        # The bias goes first, so that no neuron is credited with the mean.
        features = with_bias(network.features(chunk.x[None])[0]).roll(1, 1)
        torch.mul(torch.cat([features, chunk.y], 1), chunk.weight[0].sqrt(), out=part)
    triangle = ridge_triangle(columns, ridge)
    weights = torch.linalg.solve_triangular(
        triangle[:size, :size], triangle[:size, size:], upper=True
    )
    output.assign("bias", weights[None, :1])
    output.assign("weight", weights[None, 1:])
    gains = triangle[:, size:].square().sum(1)
    return (gains / gains.flip(0).cumsum(0).flip(0))[1:size]


def _merits(shares: Tensor) -> np.ndarray:
    """Each gain against its neighbours'; the last were judged where the next generation will be."""
    gains = shares.nan_to_num(0).cpu().numpy() + 1e-30
    return gains / uniform_filter1d(gains, 41).clip(1e-30) * np.linspace(0.3, 1, len(gains))
