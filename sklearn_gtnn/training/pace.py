"""Time, and the reasons for which a fit ends."""

import math
from dataclasses import dataclass, field
from time import perf_counter
from typing import Literal

StopReason = Literal["converged", "early_stopping", "max_iter", "max_time", "callback"]

#: What a typical core does in a second, where work is planned without the clock.
FLOPS = 38e9


class StopTraining(Exception):
    """Ends a fit normally."""

    def __init__(self, reason: StopReason) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Clock:
    """Wall time against an optional limit, in seconds."""

    limit: float | None = None
    started: float = field(default_factory=lambda: perf_counter())

    @property
    def elapsed(self) -> float:
        return perf_counter() - self.started

    @property
    def left(self) -> float:
        return math.inf if self.limit is None else self.limit - self.elapsed

    def part(self, share: float) -> "Clock":
        """A clock that starts now, with a share of the time that is left."""
        return Clock(None if self.limit is None else max(share * self.left, 0.0))
