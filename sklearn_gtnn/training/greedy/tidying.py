"""Making an exact ReLU fit hold between and beside its rows too.

No error is left to remove kinks that the rows can't see: those that cancel at every row, and those
that lie just past the last one.
"""

import torch

from sklearn_gtnn.training.greedy.grower import Grower, exhaust
from sklearn_gtnn.training.greedy.mirroring import add_twins
from sklearn_gtnn.training.greedy.placement import widened
from sklearn_gtnn.training.greedy.pruning import prune


@torch.no_grad()
def tidy(grower: Grower) -> None:
    network = grower.network
    if grower.is_kinked and not network.architecture.branched and not grower.plan.widths:
        grower.restore_best()
        if grower.keep_if_exact():
            _drop_spare_neurons(grower)
            for index in range(len(network.layers)):
                _unfold(grower, index)


def _drop_spare_neurons(grower: Grower) -> None:
    network, rows = grower.network, grower.sampler.draw(4000)
    for share in (0.7, 0.9, 0.999):
        while max(network.architecture.widths) > 1 and grower.allowance.left > 0:
            prune(network, rows, share * network.architecture.n_params, grower.max_widths, 0)
            exhaust(grower.tune(rows, 10, patient=True))
            if not grower.keep_if_exact():
                break


def _unfold(grower: Grower, index: int) -> None:
    """Give a twin to each of a layer's neurons that is on at every row, so that it never bends."""
    network, layer = grower.network, grower.network.layers[index]
    chunks = grower.rows.chunks(network.chunk_rows)
    values = (layer.transform(network.features(chunk.x[None], index))[0] for chunk in chunks)
    lows, highs = zip(*(part.aminmax(dim=0) for part in values), strict=True)
    # Tuning pushes a kink only as far as the last row, and leaves it there.
    is_on = torch.stack(lows).amin(0) > -1e-6 * torch.stack(highs).amax(0)
    wider = widened(network.architecture, {index: int(is_on.sum())})
    if is_on.any() and wider.n_params <= grower.budget:
        add_twins(network, index, is_on.nonzero()[:, 0])
        grower.keep_if_exact()
