"""Finding the neurons that would most reduce the residual, and adding them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sklearn_gtnn.nn import Architecture, GeneralLayer, Network
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on, with_bias
from sklearn_gtnn.training.greedy.candidates import Candidates
from sklearn_gtnn.training.greedy.proposals import propose
from sklearn_gtnn.training.greedy.selection import Basis
from sklearn_gtnn.training.greedy.sites import Site, append_neurons
from sklearn_gtnn.training.greedy.terrain import survey
from sklearn_gtnn.training.rows import Rows

# An inner kink is scored through one channel, but once tuned it serves them all. Smooth neurons of
# every layer gain as much from tuning.
_INNER_KINK_BONUS = 3
# The steepness, in deviations of the inputs, past which a gentle round discounts a neuron's gain.
_GENTLE = 2
# The most neurons that one layer gains at a time, which bounds the candidates' memory.
_MAX_NEW = 200


@dataclass(frozen=True)
class Offer:
    """New neurons for a layer, best first, and the gain of each after those before it.

    In an inner layer they would feed `channels`, a mix (maps, width) of the next layer's maps.
    """

    neurons: GeneralLayer
    gains: list[float]
    channels: Tensor | None
    n_tried: int


@dataclass(frozen=True)
class _Pool:
    """Candidates with their values (rows, candidates) and the prior's price for each.

    A candidate's gain is divided by its handicap.
    """

    candidates: Candidates
    values: Tensor
    prices: Tensor
    handicaps: Tensor

    def renewed(self, picks: Tensor, new: "_Pool") -> "_Pool":
        """The picked candidates, and the new ones."""
        return _Pool(
            self.candidates.take(picks.cpu().numpy()).join(new.candidates),
            torch.cat([self.values[:, picks], new.values], 1),
            torch.cat([self.prices[picks], new.prices]),
            torch.cat([self.handicaps[picks], new.handicaps]),
        )


@dataclass(frozen=True)
class Placer:
    """Places neurons no steeper than `steepest`, under the `prior` of a `Penalty`."""

    prior: float
    steepest: float
    rng: np.random.Generator
    #: How many times the best candidates are mutated.
    generations: int = 2
    is_gentle: bool = False

    @torch.no_grad()
    def grow(self, network: Network, rows: Rows, n_params: float, max_widths: list[float]) -> int:
        """Add neurons, in the layers where they gain most, up to `n_params` parameters.

        Returns how many candidates were tried.
        """
        shape = network.architecture
        # A branched network grows by one neuron in each branch.
        group = shape.widths[1] if shape.branched else 1
        offers, gains = {}, []
        for index in range(len(shape.neurons)):
            width, cost = shape.widths[index], neuron_cost(shape, index)
            room = min((n_params - shape.n_params) // cost, max_widths[index] - width)
            if (count := int(min(room, max(4, width), max(1, _MAX_NEW // group)))) > 0:
                offers[index] = self.offer(Site(network, index, rows), count * group)
                worth = np.minimum.accumulate(np.maximum(offers[index].gains[::group], 0))
                if shape.activation == "relu" and index < len(shape.neurons) - 1:
                    worth *= _INNER_KINK_BONUS
                gains += [(gain / cost, index) for gain in worth]
        counts = dict.fromkeys(offers, 0)
        for _, index in sorted(gains, reverse=True):
            if widened(shape, counts | {index: counts[index] + 1}).n_params <= n_params:
                counts[index] += 1
        # Last layer first, so that every offer still matches its layer's inputs.
        for index in reversed(offers):
            if counts[index]:
                self.add(network, index, rows, offers[index], counts[index] * group)
        return sum(offer.n_tried for offer in offers.values())

    @torch.no_grad()
    def offer(self, site: Site, count: int) -> Offer:
        """Draw candidates, refine the best by mutation, and pick `count` that work together."""
        size = 250 + 4 * count
        terrain = survey(site, size, self.rng)
        pool = self._evaluate(site, propose(site.layer, terrain, self.steepest, self.rng))
        channels = self._best_channels(site, pool) if site.is_inner else None
        basis, signal = self._basis(site, channels)

        def select(count: int) -> tuple[Tensor, Tensor]:
            sizes = pool.prices.new_tensor(1 + (pool.candidates.gap != 0))
            columns = _columns(pool.values, signal)
            return basis.select(columns, pool.prices * sizes, sizes * pool.handicaps, count)

        for _ in range(self.generations):
            picks, _ = select(max(count, 6))
            odds = 1 / (np.arange(len(picks)) + 2)
            lineage = self.rng.choice(picks.cpu().numpy(), size // 2, p=odds / odds.sum())
            children = pool.candidates.take(lineage).mutated(self.rng, terrain.inputs.std(0))
            pool = pool.renewed(picks, self._evaluate(site, children))
        picks, gains = select(count)
        chosen = pool.candidates.take(picks.cpu().numpy())
        each = np.repeat(gains.tolist(), 1 + (chosen.gap != 0))[:count].tolist()
        n_tried = size + self.generations * size // 2
        return Offer(chosen.singles().as_layer(site.layer), each, channels, n_tried)

    @torch.no_grad()
    def add(self, network: Network, index: int, rows: Rows, offer: Offer, count: int) -> None:
        """Add the offer's first `count` neurons; in an inner layer, fit their outgoing weights."""
        offer.neurons.keep(torch.arange(count, device=rows.x.device))
        append_neurons(network, index, offer.neurons)
        if offer.channels is None:
            return
        site = Site(network, index, rows)
        n_new = network.layers[index + 1].width - offer.channels.shape[1]
        channels = functional.pad(offer.channels, (0, n_new))
        change = self._basis(site, channels)[0].coefficients * channels.flatten()
        outgoing, before = site.outgoing(), site.residual.square().sum()
        for share in (1, 0.3, 0.1, 0.01):  # the fit is to first order only
            site.set_outgoing(outgoing + share * change)
            if losses_on(network, rows).sum() < before:
                return
        site.set_outgoing(outgoing)

    def _evaluate(self, site: Site, pool: Candidates) -> _Pool:
        pairs = np.flatnonzero(pool.gap)
        layer = pool.join(pool.take(pairs).shifted(pool.gap[pairs])).as_layer(site.layer)
        index, count = torch.as_tensor(pairs, device=site.root.device), len(pool.gap)
        outputs = (layer(x[None])[0] for x in site.inputs.split(256))
        values = torch.cat(
            [o[:, :count].index_add(1, index, o[:, count:], alpha=-1) for o in outputs]
        )
        values[:, ~values.sum(0).square().isfinite()] = 0
        sizes = [layer.by_neuron(p).square().log1p().sum((0, 1, 2)) for p in layer.parameters()]
        prices = self.prior * torch.stack(sizes).sum(0)[:count]
        excess = _steepness(layer, site.inputs)[:count] / _GENTLE if self.is_gentle else 0 * prices
        return _Pool(pool, values, prices, (1 + excess.square()).sqrt())

    def _basis(self, site: Site, channels: Tensor | None) -> tuple[Basis, Tensor]:
        """The layer's present columns, and the signal that turns a neuron's values into one."""
        signal, residual = site.root[None], site.residual
        if channels is not None:
            signal, residual = site.signals @ channels.view(-1, 1), residual.T.reshape(-1, 1)
        return Basis(_columns(with_bias(site.features), signal), residual, self.prior), signal

    def _best_channels(self, site: Site, pool: _Pool) -> Tensor:
        """The most promising of the next layer's maps, and of the mixes that neurons feed now."""
        outgoing, values = site.outgoing()[:-1], pool.values
        singles = torch.eye(outgoing.shape[1], dtype=values.dtype, device=values.device)
        mixes = torch.cat([singles, functional.normalize(outgoing)])
        mixes = mixes[self.rng.permutation(len(mixes))[:128].tolist()]
        signals = site.signals @ mixes.T
        pull, power = (signals * site.residual.T[:, :, None]).sum(0), signals.square().sum(0)
        means, squares = values.T @ power / power.sum(0), values.square().T @ power
        variances = (1 + 1e-6) * squares - means.square() * power.sum(0)
        gains = ((values.T @ pull - means * pull.sum(0)).square() / variances).nan_to_num(0, 0)
        gains /= pool.handicaps[:, None]
        # Some luck, so that a channel that promised much and gave little isn't tried for ever.
        luck = values.new_tensor(self.rng.lognormal(0, 0.3, len(mixes)))
        best = int((gains.topk(8, dim=0).values.mean(0) * luck).argmax())
        return mixes[best].view(-1, site.network.layers[site.index + 1].width)


def widened(shape: Architecture, extra: dict[int, int]) -> Architecture:
    """The shape with `extra[index]` more neurons in layer `index`."""
    return replace(shape, widths=tuple(w + extra.get(i, 0) for i, w in enumerate(shape.widths)))


def neuron_cost(shape: Architecture, index: int) -> int:
    """The parameters that one more neuron in layer `index` adds."""
    return widened(shape, {index: 1}).n_params - shape.n_params


def affordable_width(shape: Architecture, n_params: float) -> int:
    """The widest that the first layer can be within `n_params` parameters."""
    return shape.widths[0] + int((n_params - shape.n_params) // neuron_cost(shape, 0))


def _steepness(layer: GeneralLayer, inputs: Tensor) -> Tensor:
    """For each neuron, the largest deviation of any of its maps."""
    sample = inputs[None, :: 1 + len(inputs) // 128]
    return layer.by_neuron(layer.maps(sample))[0].std(0, correction=0).amax(0)


def _columns(values: Tensor, signal: Tensor) -> Tensor:
    """Values (rows, n) times a signal (outputs, rows, 1), with the outputs stacked as more rows."""
    return (values * signal).flatten(0, 1)
