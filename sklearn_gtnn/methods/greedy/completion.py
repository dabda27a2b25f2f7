"""Bringing a grown network to an explicit width.

Growth stops short of the width if the fit is exact, if more neurons overfit, or if the work runs
out. Tuning all parameters of the wide network would then overfit, or cost too much. So the other
neurons are selected by orthogonal least squares, and fitted to the residual by ridge regression.
"""

from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.methods.greedy.placement import MOST_NEW, PLACEMENT_ROWS, Placer
from sklearn_gtnn.methods.greedy.sampling import FEWEST_ROWS
from sklearn_gtnn.methods.greedy.sites import Site, append_neurons
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows

# One row in this many is left out of each fit, to check it.
_CHECK_EVERY = 5


@torch.no_grad()
def complete(
    network: Network, widths: tuple[int, ...], rows: Rows, clock: Clock, rng: np.random.Generator
) -> None:
    """Add neurons up to `widths`, first layer first, for as long as there is time."""
    shape = replace(network.architecture, widths=widths)
    # The branches of a branched network gain the same number.
    group = widths[1] if shape.branched else 1
    for index, (_, _, width) in enumerate(shape.general_layers):
        while (missing := width - network.layers[index].width) and clock.left > 0:
            fitted, check = _split(rows, max(FEWEST_ROWS, 8 * network.chunk_rows), rng)
            # The prior on an outgoing weight has the variance of the residual that it is to fit.
            placer = replace(Placer.for_rows(len(fitted), 0, rng), ridge=1 / len(fitted))
            count = min(missing, max(1, MOST_NEW // group) * group)
            offer = placer.offer(Site(network, index, fitted), count)
            offer.neurons.keep(torch.arange(count, device=rows.x.device))
            append_neurons(network, index, offer.neurons)
            placer.connect(Site(network, index, fitted), offer.channels, check)


def _split(rows: Rows, most: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """Random rows to fit, and others to check the fit on."""
    order = torch.as_tensor(rng.permutation(len(rows)), device=rows.x.device)
    n_checked = len(rows) // _CHECK_EVERY
    fitted = order[n_checked:][: min(most, PLACEMENT_ROWS)]
    checked = order[:n_checked] if n_checked else order
    return rows.take(fitted).normalized(), rows.take(checked).normalized()
