"""A greedy fit from end to end: choose a kind of network, grow it, and polish it."""

import copy
import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_gtnn.methods.greedy.completion import complete
from sklearn_gtnn.methods.greedy.components import Components
from sklearn_gtnn.methods.greedy.cubing import can_cube, grow_cubed
from sklearn_gtnn.methods.greedy.grower import Grower, width_work
from sklearn_gtnn.methods.greedy.halving import Contender, successive_halving
from sklearn_gtnn.methods.greedy.lifting import as_affine, can_lift, lifted
from sklearn_gtnn.methods.greedy.limits import Limits, affordable_width
from sklearn_gtnn.methods.greedy.mirroring import can_mirror, mirrored
from sklearn_gtnn.methods.greedy.starts import axes_start, has_axes_start, pad, shallow_start
from sklearn_gtnn.methods.greedy.tidying import tidy
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.architecture import widest_within, with_width
from sklearn_gtnn.nn.network import packed
from sklearn_gtnn.training.gauss_newton.least_squares import solve_output
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.rows import Split
from sklearn_gtnn.training.work import WorkBudget

# Rows are thinned to this many, since every round is assessed on all of them.
_MOST_ROWS = 100_000
# A step's cost grows with the outputs, so more of them are reduced to this many components.
_MOST_OUTPUTS = 8
# Shares of the work: for each stage of the cubed start, and for the final tuning.
_SPLINE_SHARE, _POLISH_SHARE = 0.22, 0.1


class GreedySearch:
    """Each member of an ensemble has its own grower, and all take their rounds together."""

    def __init__(
        self, options: Options, split: Split, budget: WorkBudget, rng: np.random.Generator
    ) -> None:
        self.options, self.split, self.budget, self.rng = options, split, budget, rng
        members = range(options.shapes[0].n_members)
        self._components = components = Components.of(split.train, _MOST_OUTPUTS)
        train = [split.train.member(index).thinned(_MOST_ROWS) for index in members]
        self._last_rows = (
            [split.whole.thinned(_MOST_ROWS)] if split.whole and len(train) == 1 else train
        )
        self._reclaims = self._last_rows is not train
        self._train = list(map(components.reduced, train))
        watched = split.validation if options.early_stopping else None
        self._validation = [watched and components.reduced(watched.member(i)) for i in members]
        n_outputs = self._train[0].y.shape[1]
        self._shapes = [replace(s, n_members=1, n_outputs=n_outputs) for s in options.shapes]
        self._automatic_work = budget.total - budget.spent
        if options.exact_width:
            # As with any other solver, a wider network takes longer.
            work = width_work(self._shapes[0], self._train[0])
            budget.total += options.effort * len(train) * work

    def contenders(self, start: Network | None, rounds: bool) -> Iterator[Contender]:
        """Yield a contender after each of its rounds. From a `start`, that comes first."""
        budget = self.budget
        if start is not None:
            members = (
                copy.deepcopy(start.member(i)).requires_grad_() for i in range(len(self._train))
            )
            networks = list(map(self._components.to_components, members))
            yield (winner := Contender(lambda: self._growers(networks, budget)))
        else:
            winner = yield from self._usual_search()
        if rounds:
            yield from _grow(winner, budget)

    def _usual_search(self) -> Generator[Contender, None, Contender]:
        """The search of effort=1. A larger effort repeats it first, so it can't end behind it."""
        options, budget, scale = self.options, self.budget, max(self.options.effort, 1)
        usual, affine = budget.part((budget.total - budget.spent) / scale), None
        if options.exact_width and can_lift(self._shapes[0]):
            # The very search that affine neurons would get, down to its random numbers.
            shapes = list(map(as_affine, options.shapes))
            plain = replace(options, shapes=shapes, effort=options.effort / scale)
            part = budget.part(self._automatic_work / scale)
            affine = GreedySearch(plain, self.split, part, copy.deepcopy(self.rng))
            budget.total += part.total
        winner = yield from self._start(usual)
        yield from _grow(winner, usual)
        if affine is None or winner.is_exact or budget.is_short_of_time:
            return winner
        return min(winner, (yield from self._lifted(affine)), key=lambda each: each.score)

    def _lifted(self, affine: "GreedySearch") -> Generator[Contender, None, Contender]:
        """Grow affine neurons, then set their psi free for the work that their polish would get."""
        seen = []
        for contender in affine.contenders(None, rounds=True):
            contender.is_shown = False
            seen.append(contender)
            yield contender
        best, neurons = min(seen, key=lambda each: each.score), self._shapes[0].neurons
        networks = [lifted(network, neurons) for network in best.networks()]
        free = Contender(lambda: self._growers(networks, affine.budget))
        yield from free.rounds(affine.budget.left, affine.budget)
        return free

    def _start(self, budget: WorkBudget) -> Generator[Contender, None, Contender]:
        winner = yield from successive_halving(self._field(budget), budget)
        if len(self._train) > 1 or not can_cube(self._shapes, winner.growers[0]):
            return winner
        yield from winner.rounds(_SPLINE_SHARE * budget.whole, budget)
        spline = yield from grow_cubed(winner, _SPLINE_SHARE * budget.whole)
        return min(winner, spline, key=lambda contender: contender.score)

    def assembled(self, contender: Contender) -> Network:
        """Its members as they are now, with all the outputs."""
        networks = map(copy.deepcopy, contender.networks())
        return self._packed(list(map(self._components.to_outputs, networks)))

    def polished(self, winner: Contender) -> Network:
        """Tune with the work that is left, on the held-out rows too if allowed, and complete."""
        budget, components, members = self.budget, self._components, []
        for index, (grower, rows) in enumerate(zip(winner.growers, self._last_rows, strict=True)):
            # Under a time limit, leave one more share of the work to reach an explicit width.
            n_shares = len(winner.growers) - index
            n_shares += self.options.exact_width and budget.is_short_of_time
            grower.budget, reduced = budget, components.reduced(rows)
            grower.polish(budget.left / n_shares, reduced if self._reclaims else None)
            tidy(grower, self.options.forecasts)
            network = winner.convert(copy.deepcopy(grower.best.network))
            n_grown = network.architecture.widths[-1]
            if self.options.exact_width:
                complete(network, self._shapes[0].widths, reduced, budget.clock, self.rng)
            members.append(components.to_outputs(network))
            if components.basis is not None:
                solve_output(members[-1], rows, self.options.alpha, n_grown)
        return self._packed(members)

    def _packed(self, members: list[Network]) -> Network:
        """Members must have one shape, and a fit that is cut short its explicit width."""
        shapes = self._shapes[:1] if self.options.exact_width else [m.architecture for m in members]
        widths = tuple(map(max, zip(*(shape.widths for shape in shapes), strict=True)))
        # A copy, so that looking at a contender doesn't change the rest of the search.
        rng = copy.deepcopy(self.rng)
        for member in members:
            pad(member, widths, rng)
        return packed(members)

    def _field(self, budget: WorkBudget) -> list[Contender]:
        shapes = self._shapes
        field = [
            Contender(partial(self._started, budget, shallow_start, shape)) for shape in shapes
        ]
        deep = [shape for shape in shapes if has_axes_start(shape, self._limits(shape))]
        field += [
            Contender(partial(self._started, budget, axes_start, shape)) for shape in deep[:1]
        ]
        if can_mirror(shapes, self._limits(shapes[0])):
            plain = replace(shapes[0], activation="identity")
            field.append(
                Contender(partial(self._started, budget, shallow_start, plain, 0.5), mirrored)
            )
        return field

    def _started(
        self, budget: WorkBudget, start: Callable, shape: Architecture, share: float = 1
    ) -> list[Grower]:
        limits = self._limits(shape)
        return self._growers(
            [start(shape, rows, limits, self.rng) for rows in self._train], budget, share
        )

    def _growers(
        self, networks: list[Network], budget: WorkBudget, share: float = 1
    ) -> list[Grower]:
        limits = self._limits(networks[0].architecture)
        limits = replace(limits, max_params=share * limits.max_params)
        members = zip(networks, self._train, self._validation, strict=True)
        return [Grower(*member, limits, budget, self.rng) for member in members]

    def _limits(self, shape: Architecture) -> Limits:
        """For one member, which may have fewer outputs than the network that is counted."""
        options, whole, widths = self.options, self.options.shapes[0], None
        counted = replace(shape, n_members=whole.n_members, n_outputs=whole.n_outputs)
        if options.exact_width:
            widths = whole.widths
        elif options.max_params and counted != shape:
            # Members are padded to one shape, so each keeps within the same widths.
            even = widest_within(with_width(counted, 1), options.max_params).widths
            fits = not shape.branched and all(map(int.__ge__, even, shape.widths))
            widths = (
                even if fits else (affordable_width(counted, options.max_params), *shape.widths[1:])
            )
        return Limits(
            max_params=options.max_params or math.inf,
            widths=widths,
            alpha=options.alpha,
            tol=options.tol,
            patience=options.n_iter_no_change or math.inf,
        )


def _grow(winner: Contender, budget: WorkBudget) -> Iterator[Contender]:
    """Rounds until it is done, or only the polish can be paid for. It gets one in any case."""
    for grower in winner.growers:
        grower.budget = budget
    while True:
        work = budget.left - _POLISH_SHARE * budget.whole
        if winner.has_had_round and (winner.is_done or work <= 0):
            return
        yield next(winner.rounds(work, budget))
