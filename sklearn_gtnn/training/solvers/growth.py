"""Levenberg–Marquardt on a network that grows."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from sklearn_gtnn.training.gauss_newton.least_squares import losses_on
from sklearn_gtnn.training.growth.finishing import polish, room_to_widen, widen
from sklearn_gtnn.training.growth.grower import Grower
from sklearn_gtnn.training.growth.tidying import tidy
from sklearn_gtnn.training.pace import Clock, StopReason
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers.base import Hook, Solver, Step

# The shares of the allowance that are kept for the last two stages. Kinked neurons gain most from
# their number, and smooth ones from tuning.
_WIDENING_SHARE, _SMOOTH_WIDENING_SHARE = 0.45, 0.12
_POLISH_SHARE = 0.1


@dataclass(kw_only=True, eq=False)
class Growth(Solver):
    """Each step is the grower's next. With `all_rows`, the last steps train on those."""

    grower: Grower
    all_rows: Rows | None = None
    #: The held-out error of the best state, before those rows were trained on.
    held_out_losses: Tensor | None = None

    def begin(self, rows: Rows, validation: Rows | None, clock: Clock) -> None:
        self._steps = self.steps()

    def step(self, rows: Rows, on_gradients: Hook) -> Step:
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
        if grower.validation is not None:
            self.held_out_losses = losses_on(grower.network, grower.validation)
        if self.all_rows is not None:
            self.grower = grower = grower.on_rows(self.all_rows)
        yield from polish(grower)
        tidy(grower)
        self.finish()

    def finish(self) -> None:
        self.grower.restore_best()

    @staticmethod
    def _why(grower: Grower, out_of_steps: bool) -> StopReason:
        if grower.is_done:
            return "converged" if grower.is_exact or grower.validation is None else "early_stopping"
        is_timed = grower.allowance.clock.limit is not None and not out_of_steps
        return "max_time" if is_timed else "max_iter"
