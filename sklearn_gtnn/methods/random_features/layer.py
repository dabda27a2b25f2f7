"""Random neurons, and the few scales that turn them into a prior over functions.

Model files hold a `Draw` in place of a layer, so a change to what `drawn_layer` returns is a change
of the file format.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.model.posterior import Draw
from sklearn_gtnn.nn import ACTIVATIONS, Architecture, Network
from sklearn_gtnn.nn.warp import bent

# A neuron's order: the shares of neurons that see one input, two, and all of them.
_ORDER_SHARES = (0.2, 0.2, 0.6)
# The mean logarithm of a neuron's radius. Its tail is a power law, as a Matérn spectrum's is.
_MEAN_LOG_RADIUS = 0.8
_SEEN_IN_FULL = 8
# An input with more levels than this resolves any slope that the evidence would choose.
_FEW_LEVELS, UNBOUNDED = 8, 1e9


@dataclass(frozen=True)
class Scales:
    """All but the bends are logarithms. The first three have an entry for each input."""

    #: How steep the neurons are along it: the inverse of a Gaussian process's length.
    slopes: Tensor
    bends: Tensor
    #: Its weight in the neurons that see only one or two inputs.
    relevances: Tensor
    #: For each order: its weight, and how steep its neurons are.
    order_weights: Tensor
    order_slopes: Tensor
    #: The slope of w·x + b against psi's, the power by which weights fall with the radius, and
    #: the noise's variance against the signal's.
    envelope: Tensor
    decay: Tensor
    noise: Tensor

    @classmethod
    def of(cls, vector: Tensor) -> "Scales":
        n_inputs = (len(vector) - 9) // 3
        return cls(*vector.split([n_inputs] * 3 + [3, 3, 1, 1, 1]))

    @property
    def vector(self) -> Tensor:
        return torch.cat(list(vars(self).values()))


def hyperprior(n_inputs: int, slope: float) -> tuple[Tensor, Tensor]:
    """The mean and the deviation of a normal prior on the scales, in the order of `Scales`."""
    parts = [
        (n_inputs, math.log(slope), 1.5),
        (n_inputs, 0, 0.3),
        (n_inputs, 0, 1),
        (3, 0, 2),
        (3, 0, 0.7),
        (1, -1.5, 1.5),
        (1, 1, 1),
        (1, -9, 20),
    ]
    table = torch.tensor([row[1:] for row in parts for _ in range(row[0])], dtype=torch.float64)
    return table[:, 0], table[:, 1]


def resolvable_slopes(x: Tensor) -> Tensor:
    """For each input, the steepest wave that its levels can tell from a gentler one.

    That is Nyquist's limit, lowered for so few levels that only a low polynomial is known.
    """
    limits = x.new_full([x.shape[1]], UNBOUNDED)
    for index, levels in enumerate(column.unique() for column in x.T):
        if 1 < len(levels) <= min(_FEW_LEVELS, len(x) / 2):
            limits[index] = (
                math.pi * max(len(levels) - 2, 0.5) / (len(levels) + 2) / levels.diff().min()
            )
    return limits


class RandomLayer:
    """One draw of the neurons of a shallow `shape`, on the CPU and in float64."""

    def __init__(
        self,
        shape: Architecture,
        width: int,
        steepest: Tensor,
        rng: np.random.Generator | np.random.RandomState,
    ) -> None:
        """`steepest` bounds the slopes along each input."""
        self._steepest, self._is_bounded = steepest[:, None], bool((steepest < UNBOUNDED).any())
        self.shape = replace(shape, widths=(width,), n_outputs=1)
        self._neuron, n_inputs = shape.neurons[0], shape.n_inputs
        order = rng.choice(3, width, p=_ORDER_SHARES)
        # Each input leads as many neurons of each order as any other.
        ranks = rng.random((n_inputs, width))
        ranks[np.argsort(order, kind="stable").argsort() % n_inputs, np.arange(width)] = -1
        sees = ranks.argsort(0).argsort(0) < np.array([1, 2, n_inputs])[order]
        n_maps = 1 + self._neuron.n_maps
        # With many inputs, a neuron that sees them all must be gentler along each.
        reach = sees * np.sqrt(np.minimum(1, _SEEN_IN_FULL / sees.sum(0)))
        self._order, self._few = torch.tensor(order), torch.tensor(1.0 * sees * (order < 2))
        self._log_radii = torch.tensor(rng.exponential(_MEAN_LOG_RADIUS, width))
        self._directions = torch.tensor(rng.standard_normal((n_maps, n_inputs, width)) * reach)
        self._biases = (
            torch.tensor(rng.uniform(-np.pi, np.pi, (n_maps, width))) * self._log_radii.exp()
        )
        if n_maps > 1:
            self._biases[0] = self._biases[0].sign()
        self._scalars = self._neuron.resting_terms()[1]

    def features(self, scales: Scales, x: Tensor) -> Tensor:
        """(rows, width), each neuron times its weight's prior deviation."""
        x = bent(x, self._bends(scales)) if self.shape.warped else x
        terms = [
            torch.addmm(b, x, w) for b, w in zip(self._biases, self._slopes(scales), strict=True)
        ]
        terms += [x.new_zeros(())] * bool(self._neuron.form) + [
            x.new_tensor(s) for s in self._scalars
        ]
        return ACTIVATIONS[self.shape.activation](self._neuron.forward(*terms)) * self.deviations(
            scales
        )

    def deviations(self, scales: Scales) -> Tensor:
        logs = scales.order_weights[self._order] + scales.relevances @ self._few
        return (
            (2 * (logs - scales.decay.exp() * self._log_radii)).softmax(0).clamp(min=1e-200).sqrt()
        )

    @torch.no_grad()
    def network(self, scales: Scales, weights: Tensor) -> Network:
        """`weights` (width + 1, outputs) are those of the `features`, and then the bias."""
        shape = replace(self.shape, n_outputs=weights.shape[1])
        network = Network(shape, start="zero", dtype=torch.float64)
        layer = network.layers[0]
        layer.by_neuron(layer.maps.weight)[0] = self._slopes(scales).transpose(0, 1)
        layer.by_neuron(layer.maps.bias)[0, 0] = self._biases
        if layer.scalars is not None:
            layer.by_neuron(layer.scalars.value)[0, 0] = weights.new_tensor(self._scalars)[:, None]
        if network.warp is not None:
            network.warp.bends.value[0, 0] = self._bends(scales)
        assert network.output.bias is not None
        network.output.weight[0] = weights[:-1] * self.deviations(scales)[:, None]
        network.output.bias[0] = weights[-1]
        return network

    def _bends(self, scales: Scales) -> Tensor:
        """A few levels can't show a bend."""
        return scales.bends * (self._steepest[:, 0] >= UNBOUNDED)

    def _slopes(self, scales: Scales) -> Tensor:
        """(maps, inputs, width)."""
        radii = (self._log_radii + scales.order_slopes[self._order]).exp()
        rates = [scales.envelope.exp().expand_as(radii)] * bool(self._neuron.n_maps)
        rates += [radii] * max(self._neuron.n_maps, 1)
        slopes = self._directions * (scales.slopes.exp()[:, None] * torch.stack(rates)[:, None])
        return self._steepest * (slopes / self._steepest).tanh() if self._is_bounded else slopes


def drawn_layer(draw: Draw) -> Network:
    """Its output weights hold the prior std of each feature's weight."""
    (width,) = draw.shape.widths
    # NumPy keeps RandomState's numbers the same in every release, but not Generator's.
    layer = RandomLayer(draw.shape, width, draw.steepest, np.random.RandomState(draw.seed))
    return layer.network(Scales.of(draw.scales), draw.scales.new_ones(width + 1, 1))
