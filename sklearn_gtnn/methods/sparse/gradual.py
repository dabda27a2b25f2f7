"""Training a new network by Adam, and pruning it as it trains, while it is too large for more."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.sparse.examples import Examples
from sklearn_gtnn.methods.sparse.jacobian import SparseJacobian
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.training.pace import Clock

# Twice the rate, or twice the batch, does as well on tables.
_RATE, _BATCH, _BETAS = 0.02, 256, (0.9, 0.98)
# The shares of the steps for training, for pruning, and for annealing at each size.
_TRAINING, _PRUNING, _ANNEALING = 0.47, 0.41, 0.12
_STEPS_PER_CUT, _SALIENCY_ROWS = 20, 1024


class GradualPruning:
    """In float32. `paces` are factors on each weight's learning rate."""

    def __init__(
        self,
        network: SparseNetwork,
        paces: Tensor,
        examples: Examples,
        clock: Clock,
        rng: np.random.Generator,
    ) -> None:
        self.network, self.examples = network.float(), examples.to(torch.float32)
        self.clock, self.rng, self.n_steps = clock, rng, 0
        #: For each weight: its pace, and the means of its gradient and of that squared.
        self.state = np.zeros((3, len(paces)), np.float32)
        self.state[0] = paces.numpy()

    def networks(self, sizes: list[int], n_steps: float) -> Iterator[SparseNetwork]:
        """One for each of the falling `sizes`. The learning rate halves in each phase."""
        self._train(_TRAINING * n_steps, 1, 1 / 2)
        whole = math.log(len(self.network.weights) / sizes[-1])
        for size in sizes:
            first = len(self.network.weights)
            if first > size:
                n_cuts = math.ceil(
                    math.log(first / size) / whole * _PRUNING * n_steps / _STEPS_PER_CUT
                )
                rates = np.linspace(1 / 2, 1 / 4, n_cuts + 1)
                for cut, count in enumerate(np.geomspace(first, size, n_cuts + 1)[1:]):
                    self._train(_STEPS_PER_CUT, *rates[cut : cut + 2])
                    self._cut(round(count))
            self._train(_ANNEALING * n_steps, 1 / 4, 0)
            yield self.network.compacted()

    @torch.enable_grad()
    def _train(self, n_steps: float, first_rate: float, last_rate: float) -> None:
        examples, weights = self.examples, self.network.weights
        (pace, mean, square), values = self.state, weights.detach().numpy()
        for rate in _RATE * np.linspace(first_rate, last_rate, math.ceil(n_steps), endpoint=False):
            if self.clock.left <= 0:
                return
            batch = torch.from_numpy(self.rng.integers(len(examples.x), size=_BATCH))
            outputs = self.network(examples.x[batch])
            signal = (outputs.detach() - examples.y[batch]) * examples.weight[batch]
            gradient = torch.autograd.grad(outputs, weights, signal)[0].nan_to_num(0, 0, 0).numpy()
            gradient, self.n_steps = gradient.clip(-1e15, 1e15), self.n_steps + 1
            mean += (1 - _BETAS[0]) * (gradient - mean)
            square += (1 - _BETAS[1]) * (gradient * gradient - square)
            unbias = math.sqrt(1 - _BETAS[1] ** self.n_steps) / (1 - _BETAS[0] ** self.n_steps)
            values -= float(rate * unbias) * pace * mean / (np.sqrt(square) + 1e-8)

    @torch.no_grad()
    def _cut(self, size: int) -> None:
        """Keep the weights whose removal alone would raise the loss most (optimal brain damage)."""
        network, (nodes, terms) = self.network, self.network.positions
        jacobian = SparseJacobian(network, self.examples.draw(_SALIENCY_ROWS, self.rng))
        saliency = (jacobian.curvatures()[nodes, terms] * network.weights.square()).nan_to_num(0)
        kept = saliency.topk(min(size, len(saliency))).indices.sort().values
        network = network.with_weights(network.weights[kept], network.positions[:, kept])
        has_effect = network.used_nodes()[network.architecture.owners()[terms[kept]]]
        self.state = self.state[:, kept[has_effect].numpy()].copy()
        self.network = network.compacted()
