"""Removing neurons that the training rows don't need, since they can do harm elsewhere.

An exact ReLU fit can have kinks that cancel at every row, or lie just past the last one. A forecast
can have waves that fit only noise, or that cancel only where there are rows.
"""

import math

import torch

from sklearn_gtnn.methods.greedy.grower import Grower
from sklearn_gtnn.methods.greedy.limits import widened
from sklearn_gtnn.methods.greedy.mirroring import add_twins
from sklearn_gtnn.methods.greedy.pruning import prune
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.rows import Rows

# Pruning removes the first share of the parameters at a time, and then single neurons.
_PRUNED_SHARES = (0.3, 0.001)
# Tuning pushes a kink only as far as the last row, and leaves it there to within this.
_TOUCHING = 1e-6


@torch.no_grad()
def tidy(grower: Grower, forecasts: bool) -> None:
    shape = grower.best.network.architecture
    is_exact_relu = grower.is_exact and shape.activation == "relu"
    if shape.branched or not (is_exact_relu or forecasts):
        return

    def drop(network: Network, rows: Rows) -> None:
        size = (1 - share) * network.architecture.n_params
        prune(network, rows, size, [math.inf] * len(shape.widths), 0)

    def straighten(network: Network, rows: Rows) -> None:
        """Give a twin to each neuron that is on at every row, so that it never bends."""
        for index, layer in enumerate(network.layers):
            low, high = layer.transform(network.features(rows.x[None], index))[0].aminmax(dim=0)
            is_on = (low > -_TOUCHING * high).nonzero()[:, 0]
            if len(is_on) and grower.limits.allow(
                widened(network.architecture, {index: len(is_on)})
            ):
                add_twins(network, index, is_on)

    for share in _PRUNED_SHARES:  # noqa: B007
        while max(grower.best.network.architecture.widths) > 1 and grower.budget.clock.left > 0:
            if not grower.simplify(drop):
                break
    if is_exact_relu:
        grower.simplify(straighten, n_steps=0)
