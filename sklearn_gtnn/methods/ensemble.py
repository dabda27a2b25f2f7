"""New networks, for the solvers that train a fixed shape."""

from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.methods.greedy.starts import placed_network
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.embedding import FASTEST
from sklearn_gtnn.nn.network import packed
from sklearn_gtnn.training.linear_start import start_from_ridge
from sklearn_gtnn.training.losses import Loss, SquaredError
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows

# More rows can show finer detail, so the fastest cosine grows as their root, up to a limit.
_CYCLES_PER_ROOT, _MOST_CYCLES = 0.3, 32
_QUANTILE_ROWS = 10_000


def new_network(
    options: Options, rows: Rows, loss: Loss, clock: Clock, rng: np.random.Generator
) -> Network:
    shape = options.shapes[0]
    if options.start == "placed" and not shape.signs:
        single = replace(shape, n_members=1)
        if not isinstance(loss, SquaredError):  # which placement takes for granted
            rows = replace(rows, y=loss.linearized(torch.zeros_like(rows.y), rows.y)[0])
        return packed([placed_network(single, rows.member(i), rng) for i in range(shape.n_members)])
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    start = "stable" if options.start == "placed" else options.start
    place: dict = {"device": rows.x.device, "dtype": rows.x.dtype}
    network = Network(shape, start=start, generator=generator, **place)
    if network.monotone is not None:
        network.monotone.place_steps(rows.thinned(_QUANTILE_ROWS).x, generator)
    if network.embedding is not None:
        fastest = np.clip(_CYCLES_PER_ROOT * len(rows) ** 0.5, FASTEST, _MOST_CYCLES)
        network.embedding.reset_parameters(generator, float(fastest))
        start_from_ridge(network, rows, loss, clock.left / 4)
    return network
