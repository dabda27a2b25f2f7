"""Finding the neurons that would most reduce the residual, and adding them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sklearn_gtnn.methods.greedy.candidates import Candidates
from sklearn_gtnn.methods.greedy.limits import neuron_cost, widened
from sklearn_gtnn.methods.greedy.proposals import propose
from sklearn_gtnn.methods.greedy.selection import Basis
from sklearn_gtnn.methods.greedy.sites import Site, append_neurons
from sklearn_gtnn.nn import GeneralLayer, Network
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on, with_bias
from sklearn_gtnn.training.rows import Rows

# Candidates for each placement, and more for each neuron that is wanted.
_POOL, _POOL_PER_NEURON = 250, 4
# Tuning moves a kink only a little way, so the best ReLU candidates are mutated this many times.
_GENERATIONS = 2
#: Candidates are scored on at most this many rows.
PLACEMENT_ROWS = 4000
# A neuron may be as narrow as this many rows of a one-dimensional problem, within these bounds.
_ROWS_PER_NEURON, _STEEPEST = 3, (3, 3000)
# Of an inner layer's channels, this many are scored, each by this many of the best candidates.
_MOST_CHANNELS, _BEST_FEW = 128, 8
# The most neurons that one layer gains at a time, which bounds the candidates' memory.
MOST_NEW = 200
# New neurons are fitted together with at most this many of a layer's others, the latest.
_MOST_REFITTED = 1024
# The fit of outgoing weights is to first order, so it is shortened until it lowers the loss.
_STEP_LENGTHS = (1, 0.3, 0.1, 0.03, 0.01, 0.001)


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
    """Candidates with their values (rows, candidates) and the prior's price for each."""

    candidates: Candidates
    values: Tensor
    prices: Tensor

    def renewed(self, picks: Tensor, new: "_Pool") -> "_Pool":
        """The picked candidates, and the new ones."""
        return _Pool(
            self.candidates.take(picks.cpu().numpy()).join(new.candidates),
            torch.cat([self.values[:, picks], new.values], 1),
            torch.cat([self.prices[picks], new.prices]),
        )


@dataclass(frozen=True)
class Placer:
    """Places neurons no steeper than `steepest`, under the `prior` of a `Penalty`.

    `ridge` is the penalty on the squares of the changes to their layer's outgoing weights.
    """

    prior: float
    ridge: float
    steepest: float
    rng: np.random.Generator

    @classmethod
    def for_rows(cls, n_rows: int, prior: float, rng: np.random.Generator) -> "Placer":
        return cls(prior, prior, float(np.clip(n_rows / _ROWS_PER_NEURON, *_STEEPEST)), rng)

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
            if (count := int(min(room, max(4, width), max(1, MOST_NEW // group)))) > 0:
                offers[index] = self.offer(Site(network, index, rows), count * group)
                worth = np.minimum.accumulate(np.maximum(offers[index].gains[::group], 0))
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
        """Draw candidates, mutate the best kinks, and pick `count` that work together."""
        size = _POOL + _POOL_PER_NEURON * count
        generations = _GENERATIONS if site.layer.activation == "relu" else 0
        pool = self._evaluate(site, propose(site, size, self.steepest, self.rng))
        channels = self._best_channels(site, pool) if site.is_inner else None
        basis, signal = self._basis(site, channels)

        def select(count: int) -> tuple[Tensor, Tensor]:
            sizes = pool.prices.new_tensor(1 + (pool.candidates.gap != 0))
            columns = _columns(pool.values, signal)
            return basis.select(columns, pool.prices * sizes, sizes, count)

        for _ in range(generations):
            picks, _ = select(max(count, _BEST_FEW))
            odds = 1 / (np.arange(len(picks)) + 2)
            lineage = self.rng.choice(picks.cpu().numpy(), size // 2, p=odds / odds.sum())
            children = pool.candidates.take(lineage).mutated(
                self.rng, site.inputs.std(0, correction=0).cpu().numpy()
            )
            pool = pool.renewed(picks, self._evaluate(site, children))
        picks, gains = select(count)
        chosen = pool.candidates.take(picks.cpu().numpy())
        each = np.repeat(gains.tolist(), 1 + (chosen.gap != 0))[:count].tolist()
        n_tried = size + generations * size // 2
        return Offer(chosen.singles().as_layer(site.layer), each, channels, n_tried)

    @torch.no_grad()
    def add(self, network: Network, index: int, rows: Rows, offer: Offer, count: int) -> None:
        """Add the offer's first `count` neurons; in an inner layer, fit their outgoing weights."""
        offer.neurons.keep(torch.arange(count, device=rows.x.device))
        append_neurons(network, index, offer.neurons)
        if offer.channels is not None:
            self.connect(Site(network, index, rows), offer.channels, rows)

    @torch.no_grad()
    def connect(self, site: Site, channels: Tensor | None, check: Rows) -> None:
        """Fit the layer's outgoing weights to the residual, as far as that helps on `check`."""
        network = site.network
        if network.architecture.branched:
            signals = site.signals.tile(site.layer.width // site.signals.shape[2])
            columns = _columns(site.features, signals)[:, -_MOST_REFITTED:]
            change = Basis(columns, site.residual.T.reshape(-1, 1), self.ridge).coefficients
        elif channels is None:
            change = self._basis(site, None)[0].coefficients
        else:
            n_new = network.layers[site.index + 1].width - channels.shape[1]
            channels = functional.pad(channels, (0, n_new))
            change = self._basis(site, channels)[0].coefficients * channels.flatten()
        outgoing, before = site.outgoing(), losses_on(network, check).sum()
        change = functional.pad(change.nan_to_num(0, 0, 0), (0, 0, len(outgoing) - len(change), 0))
        for length in _STEP_LENGTHS:
            site.set_outgoing(outgoing + length * change)
            if losses_on(network, check).sum() < before:
                return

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
        return _Pool(pool, values, prices)

    def _basis(self, site: Site, channels: Tensor | None) -> tuple[Basis, Tensor]:
        """The layer's present columns, and the signal that turns a neuron's values into one."""
        signal, residual = site.root[None], site.residual
        if channels is not None:
            signal, residual = site.signals @ channels.view(-1, 1), residual.T.reshape(-1, 1)
        columns = _columns(with_bias(site.features[:, -_MOST_REFITTED:]), signal)
        return Basis(columns, residual, self.ridge), signal

    def _best_channels(self, site: Site, pool: _Pool) -> Tensor:
        """The most promising of the next layer's maps, and of the mixes that neurons feed now."""
        outgoing, values = site.outgoing()[:-1], pool.values
        singles = torch.eye(outgoing.shape[1], dtype=values.dtype, device=values.device)
        mixes = torch.cat([singles, functional.normalize(outgoing)])
        mixes = mixes[self.rng.permutation(len(mixes))[:_MOST_CHANNELS].tolist()]
        signals = site.signals @ mixes.T
        pull, power = (signals * site.residual.T[:, :, None]).sum(0), signals.square().sum(0)
        means, squares = values.T @ power / power.sum(0), values.square().T @ power
        variances = (1 + 1e-6) * squares - means.square() * power.sum(0)
        gains = ((values.T @ pull - means * pull.sum(0)).square() / variances).nan_to_num(0, 0)
        # Some luck, so that a channel that promised much and gave little isn't tried for ever.
        luck = values.new_tensor(self.rng.lognormal(0, 0.3, len(mixes)))
        best = int((gains.topk(_BEST_FEW, dim=0).values.mean(0) * luck).argmax())
        return mixes[best].view(-1, site.network.layers[site.index + 1].width)


def _columns(values: Tensor, signal: Tensor) -> Tensor:
    """Values (rows, n) times a signal (outputs, rows, 1 or n), with outputs stacked as more rows."""
    return (values * signal).flatten(0, 1)
