"""Random neurons, as a function of their scales.

Files of format 3 hold the arguments of `drawn_layer` in place of a layer, so what it returns must
never change.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.random_features.scales import Hyperprior, Scales
from sklearn_gtnn.nn import ACTIVATIONS, Architecture, Network
from sklearn_gtnn.nn.network import packed
from sklearn_gtnn.nn.warp import bent

# A neuron's order: the shares of neurons that see one input, two, and all of them.
_ORDER_SHARES = (0.2, 0.2, 0.6)
# The mean logarithm of a neuron's radius. Its tail is a power law, as a Matérn spectrum's is.
_MEAN_LOG_RADIUS = 0.8
_SEEN_IN_FULL = 8
# An input with more levels than this resolves any slope that the evidence would choose.
_FEW_LEVELS, UNBOUNDED = 8, 1e9

#: From a cost's gradient by the features to its gradient by the vector of scales.
Pullback = Callable[[np.ndarray], np.ndarray]


def resolvable_slopes(x: Tensor) -> np.ndarray:
    """For each input, the steepest wave that its levels can tell from a gentler one.

    That is Nyquist's limit, lowered for so few levels that only a low polynomial is known.
    """
    limits = np.full(x.shape[1], UNBOUNDED)
    for index, levels in enumerate(map(np.unique, x.numpy().T)):
        if 1 < len(levels) <= min(_FEW_LEVELS, len(x) / 2):
            share = max(len(levels) - 2, 0.5) / (len(levels) + 2)
            limits[index] = math.pi * share / np.diff(levels).min()
    return limits


class RandomLayer:
    """One draw of the neurons of a shallow `shape`, on the CPU and in float64."""

    def __init__(
        self, shape: Architecture, width: int, steepest: np.ndarray, seed: tuple[int, int]
    ) -> None:
        """`steepest` bounds the slopes along each input."""
        # NumPy keeps RandomState's numbers the same in every release, but not Generator's.
        rng, n_inputs = np.random.RandomState(seed), shape.n_inputs
        self.shape = replace(shape, widths=(width,), n_outputs=1, n_members=1)
        self._neuron, self._steepest = shape.neurons[0], steepest
        self._bounded = np.flatnonzero(steepest < UNBOUNDED)
        # A few levels can't show a bend.
        self._can_bend = (steepest >= UNBOUNDED) & shape.warped
        self._order = order = rng.choice(3, width, p=_ORDER_SHARES)
        # Each input leads as many neurons of each order as any other.
        ranks = rng.random((n_inputs, width))
        ranks[np.argsort(order, kind="stable").argsort() % n_inputs, np.arange(width)] = -1
        sees = ranks.argsort(0).argsort(0) < np.array([1, 2, n_inputs])[order]
        n_maps = 1 + self._neuron.n_maps
        # With many inputs, a neuron that sees them all must be gentler along each.
        reach = sees * np.sqrt(np.minimum(1, _SEEN_IN_FULL / sees.sum(0)))
        self._few, self._log_radii = (
            1.0 * sees * (order < 2),
            rng.exponential(_MEAN_LOG_RADIUS, width),
        )
        self._directions = rng.standard_normal((n_maps, n_inputs, width)) * reach
        biases = rng.uniform(-np.pi, np.pi, (n_maps, width)) * np.exp(self._log_radii)
        #: Whether the first map, w·x + b, only modulates psi.
        self._has_envelope = int(n_maps > 1)
        biases[: self._has_envelope] = np.sign(biases[: self._has_envelope])
        self._biases, self._scalars = biases, self._neuron.resting_terms()[1]

    def features(self, scales: Scales, x: Tensor) -> Tensor:
        """(rows, width), each neuron times its weight's prior deviation."""
        maps = self._maps(bent(x.numpy(), self._bends(scales)), self._slopes(scales))
        return self._activations(maps) * torch.from_numpy(self._deviations(scales))

    def differentiated(self, scales: Scales, x: np.ndarray) -> tuple[np.ndarray, Pullback]:
        """The `features`. Only the neuron goes through torch, which is slow on small arrays."""
        slopes, deviations = self._slopes(scales), self._deviations(scales)
        inputs = bent(x, bends := self._bends(scales))
        maps = [each.requires_grad_() for each in self._maps(inputs, slopes)]
        with torch.enable_grad():
            activations = self._activations(maps)
        features = activations.detach().numpy() * deviations

        def pullback(by_features: np.ndarray) -> np.ndarray:
            signal = torch.from_numpy(by_features * deviations)
            by_maps = torch.autograd.grad(activations, maps, signal, materialize_grads=True)
            found = Scales.of(gradient := np.zeros(len(Hyperprior(x.shape[1]))))
            by_inputs = sum(by_map.numpy() @ w.T for by_map, w in zip(by_maps, slopes, strict=True))
            found.bends[:] = (by_inputs * x * x * (0.5 + bends * x / 3)).sum(0) * self._can_bend
            # The rest are derivatives by logarithms: of each slope, and then of each deviation.
            by_slopes = np.array([inputs.T @ by_map.numpy() for by_map in by_maps])
            by_slopes *= self._slopes(scales, is_rate=True) if len(self._bounded) else slopes
            found.slopes[:], by_neuron = by_slopes.sum((0, 2)), by_slopes.sum(1)
            found.envelope[:] = by_neuron[: self._has_envelope].sum()
            by_radii = by_neuron[self._has_envelope :].sum(0)
            found.order_slopes[:] = np.bincount(self._order, by_radii, 3)
            by_deviations = np.einsum("ij,ij->j", by_features, features)
            by_deviations -= deviations**2 * by_deviations.sum()
            found.order_weights[:] = np.bincount(self._order, by_deviations, 3)
            found.relevances[:] = self._few @ by_deviations
            found.decay[:] = -np.exp(scales.decay) * (self._log_radii @ by_deviations)
            return gradient

        return features, pullback

    @torch.no_grad()
    def network(self, scales: Scales, weights: Tensor) -> Network:
        """`weights` (width + 1, outputs) are those of the `features`, and then the bias."""
        shape = replace(self.shape, n_outputs=weights.shape[1])
        network = Network(shape, start="zero", dtype=torch.float64)
        layer = network.layers[0]
        layer.by_neuron(layer.maps.weight)[0] = torch.from_numpy(self._slopes(scales)).transpose(
            0, 1
        )
        layer.by_neuron(layer.maps.bias)[0, 0] = torch.from_numpy(self._biases)
        if layer.scalars is not None:
            layer.by_neuron(layer.scalars.value)[0, 0] = weights.new_tensor(self._scalars)[:, None]
        if network.warp is not None:
            network.warp.bends.value[0, 0] = torch.from_numpy(self._bends(scales))
        assert network.output.bias is not None
        network.output.weight[0] = (
            weights[:-1] * torch.from_numpy(self._deviations(scales))[:, None]
        )
        network.output.bias[0] = weights[-1]
        return network

    def _maps(self, x: np.ndarray, slopes: np.ndarray) -> list[Tensor]:
        maps = x @ slopes
        maps += self._biases[:, None]
        return list(map(torch.from_numpy, maps))

    def _activations(self, maps: list[Tensor]) -> Tensor:
        constants = [0.0] * bool(self._neuron.form) + self._scalars
        terms = [*maps, *map(maps[0].new_tensor, constants)]
        return ACTIVATIONS[self.shape.activation](self._neuron.forward(*terms))

    def _deviations(self, scales: Scales) -> np.ndarray:
        """Their squares sum to 1."""
        logs = scales.order_weights[self._order] + scales.relevances @ self._few
        logs -= np.exp(scales.decay) * self._log_radii
        deviations = np.exp((logs - logs.max()).clip(-230))
        return deviations / np.linalg.norm(deviations)

    def _bends(self, scales: Scales) -> np.ndarray:
        return scales.bends * self._can_bend

    def _slopes(self, scales: Scales, is_rate: bool = False) -> np.ndarray:
        """(maps, inputs, width); or their derivatives by their logarithms before the bound."""
        slopes = self._directions * np.exp(scales.slopes)[:, None]
        slopes[: self._has_envelope] *= np.exp(scales.envelope)
        slopes[self._has_envelope :] *= np.exp(self._log_radii + scales.order_slopes[self._order])
        if len(few := self._bounded):
            shares = np.tanh(slopes[:, few] / (limits := self._steepest[few, None]))
            slopes[:, few] = slopes[:, few] * (1 - shares**2) if is_rate else limits * shares
        return slopes


def drawn_layer(
    shape: Architecture, seed: int, scales: np.ndarray, steepest: np.ndarray
) -> Network:
    """A member for each vector of `scales`. Its output weights hold each weight's prior std."""
    (width,), members = shape.widths, []
    for index, vector in enumerate(scales):
        layer = RandomLayer(shape, width, steepest, (seed, index))
        members.append(layer.network(Scales.of(vector), torch.ones(width + 1, 1).double()))
    return packed(members)
