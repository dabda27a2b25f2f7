"""Levenberg–Marquardt on a network that grows."""

import math
from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.least_squares import residuals
from sklearn_gtnn.training.greedy.allowance import Allowance
from sklearn_gtnn.training.greedy.finishing import polish, room_to_widen, widen
from sklearn_gtnn.training.greedy.grower import Grower, Plan, exhaust
from sklearn_gtnn.training.greedy.race import race
from sklearn_gtnn.training.greedy.starts import pad
from sklearn_gtnn.training.greedy.tidying import tidy
from sklearn_gtnn.training.pace import StopReason
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers.base import Hook, Step
from sklearn_gtnn.training.solvers.lm import LM
from sklearn_gtnn.training.starts import packed

# The shares of the allowance that are kept for the last two stages. Kinked neurons gain most from
# their number, and smooth ones from tuning.
_WIDENING_SHARE, _SMOOTH_WIDENING_SHARE = 0.45, 0.12
_POLISH_SHARE = 0.1
# Members are grown one by one in this share of the time, before they are tuned together.
_MEMBERS_SHARE = 0.9
# Growth measures each round on all its rows, and the networks it reaches need no more than these.
_GROWTH_ROWS = 100_000


class Growth(LM):
    """Each step is the grower's next. An ensemble is grown first, and then only tuned."""

    grows = True
    enough_validation_rows = 1000
    default_tol = 1e-2
    # Patience counts rounds, and the work runs out before the steps do.
    default_steps, default_patience = 100_000, 20

    @property
    def stops_itself(self) -> bool:  # type: ignore[override]
        return self.options.shapes[0].n_members == 1

    def build(self, network: Network | None) -> Network:
        options, split, shape = self.options, self.split, self.options.shapes[0]
        plan = Plan(
            max_params=(options.max_params or math.inf) / shape.n_members,
            widths=shape.widths if options.exact_width else None,
            max_steps=options.max_iter,
            alpha=options.alpha,
            tol=options.tol,
            patience=options.n_iter_no_change or math.inf,
            takes_rivals=shape.n_members == 1 and not options.exact_width,
        )
        self.all_rows: Rows | None = None
        if shape.n_members > 1:
            return network or packed(self._grown_members(plan))
        self.all_rows = split.whole and split.whole.thinned(_GROWTH_ROWS)
        validation = split.validation if options.early_stopping else None
        allowance = Allowance.for_rows(len(split.train), self.clock.part(1))
        terms = split.train.thinned(_GROWTH_ROWS), validation, plan, allowance, self.rng
        self.grower = Grower(network, *terms) if network else race(options.shapes, *terms)
        return self.grower.network

    def _grown_members(self, plan: Plan) -> list[Network]:
        """The first member settles the shape, and the others grow to the same."""
        split, n_members = self.split, self.options.shapes[0].n_members
        shapes, members = [replace(shape, n_members=1) for shape in self.options.shapes], []
        for index in range(n_members):
            train = split.train.member(index).thinned(_GROWTH_ROWS)
            validation = split.validation.member(index) if split.validation else None
            clock = self.clock.part(_MEMBERS_SHARE / (n_members - index))
            allowance = Allowance.for_rows(len(train), clock)
            self.grower = grower = race(shapes, train, validation, plan, allowance, self.rng)
            exhaust(self.steps())
            plan = replace(plan, widths=plan.widths or grower.network.architecture.widths)
            pad(grower.network, plan.widths or (), self.rng)
            shapes = [grower.network.architecture]
            members.append(grower.network)
        return members

    def begin(self) -> None:
        if self.stops_itself:
            self._steps = self.steps()
        else:
            super().begin()

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
        if not self.stops_itself:
            return super().step(rows, on_gradients)
        self.optimizer.step()
        losses = next(self._steps, None)
        if losses is None:
            losses, self.stop_reason = self.grower.verdict.losses, self._reason
        return losses, None

    def steps(self) -> Iterator[Tensor]:
        grower, allowance = self.grower, self.grower.allowance
        n_steps, most_steps = 0, (1 - _POLISH_SHARE) * grower.plan.max_steps
        widening_share = _WIDENING_SHARE if grower.is_kinked else _SMOOTH_WIDENING_SHARE
        while not grower.is_done and n_steps < most_steps:
            kept = _POLISH_SHARE + widening_share * room_to_widen(grower)
            if n_steps and allowance.share_left <= kept:
                break
            with grower.pausing(allowance.left - kept * allowance.whole):
                for losses in grower.round():
                    n_steps += 1
                    yield losses
        self._reason: StopReason = self._why(grower, n_steps >= most_steps)
        grower.restore_best()
        if not grower.is_done and n_steps < most_steps:
            yield from widen(grower)
        if self.all_rows is not None and grower.validation is not None:
            self.held_out_errors = -residuals(grower.network, grower.validation)[None]
        if self.all_rows is not None:
            self.grower = grower = grower.on_rows(self.all_rows)
        yield from polish(grower)
        tidy(grower)
        grower.restore_best()

    def finish(self) -> None:
        if self.stops_itself:
            self.grower.restore_best()
            if self.options.exact_width:
                pad(self.network, self.options.shapes[0].widths, self.rng)

    @staticmethod
    def _why(grower: Grower, out_of_steps: bool) -> StopReason:
        if grower.is_done:
            return "converged" if grower.is_exact or grower.validation is None else "early_stopping"
        is_timed = grower.allowance.clock.limit is not None and not out_of_steps
        return "max_time" if is_timed else "max_iter"
