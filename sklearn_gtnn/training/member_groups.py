"""The gradients of a mini-batch, with the members shared out among threads.

Members don't depend on each other, so the result is the same on any number of threads.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.backpropagation import Arrays, Backpropagation
from sklearn_gtnn.training.losses import Loss
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.views import Views


class MemberGroups:
    """For a network on the CPU whose backpropagation is written out."""

    def __init__(self, network: Network, loss: Loss, n_threads: int) -> None:
        self.shape, self.loss = network.architecture, loss
        self.parameters = dict(network.named_parameters())
        self.gradients = {name: torch.zeros_like(p) for name, p in self.parameters.items()}
        n_groups = min(n_threads, self.shape.n_members)
        edges = [self.shape.n_members * index // n_groups for index in range(n_groups + 1)]
        self.groups = list(map(slice, edges, edges[1:]))
        self.passes: dict[tuple[int, int], Backpropagation] = {}
        self.views = Views()
        # Its threads start when they are first needed, and end when it is dropped.
        self.pool = ThreadPoolExecutor(n_groups, initializer=torch.set_num_threads, initargs=(1,))

    def backpropagate(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """As `Solver.backpropagate`, but the gradients are replaced."""
        views = self.views.of("weights", *self.parameters.values())
        run = partial(self._run, dict(zip(self.parameters, views, strict=True)), rows)
        others = [self.pool.submit(run, members) for members in self.groups[1:]]
        results = [run(self.groups[0]), *(other.result() for other in others)]
        for name, parameter in self.parameters.items():
            is_trained = parameter.requires_grad and name != "skip.weight"
            parameter.grad = self.gradients[name] if is_trained else None
        if not others:
            return results[0]
        losses, outputs = zip(*results, strict=True)
        return torch.stack(losses).sum(0), torch.cat(outputs)

    def _run(self, weights: Arrays, rows: Rows, members: slice) -> tuple[Tensor, Tensor]:
        if len(self.groups) > 1:
            weights = {name: values[members] for name, values in weights.items()}
            rows = Rows(rows.x, rows.y, rows.weight[members])
        if (key := (members.start, len(rows))) not in self.passes:
            gradients = {name: each.numpy()[members] for name, each in self.gradients.items()}
            self.passes[key] = Backpropagation(self.shape, gradients, len(rows))
        backpropagation = self.passes[key]
        with np.errstate(all="ignore"):  # a fit that diverges is reported as a whole
            outputs = torch.from_numpy(backpropagation.forward(weights, rows.x.numpy()))
            losses, signal = self.loss.measure(outputs, rows)
            backpropagation.backward(weights, signal.numpy())
        return losses, outputs
