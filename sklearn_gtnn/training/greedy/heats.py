"""Successive halving, with fresh starts for the kinds of network that do well.

Whether a network finds a function's structure is settled in its first rounds, and largely by luck.
One that misses it can end a hundred times worse, however far it grows.
"""

import math
from collections.abc import Callable

from sklearn_gtnn.training.greedy.allowance import Allowance
from sklearn_gtnn.training.greedy.grower import Grower

# The shares of the allowance for each heat, for each entrant in it at most, and for fresh starts.
_HEAT_SHARE, _ENTRANT_SHARE, _FRESH_SHARE = 0.1, 0.05, 0.22
# The share that the race leaves, even if its entrants cost more than they were given.
_KEPT_SHARE = 0.3
# Luck shows after the first amount of work, and the first heat needs no more than the second.
_TELLING_WORK, _AMPLE_WORK = 0.22, 0.35
# Luck plays no part if this many leaders' squared errors lie within this factor, as on noise.
_N_LEADERS, _LEVEL = 4, 1.3
_MOST_FRESH_STARTS, _MOST_SURVIVORS = 60, 5
_STEPS_PER_START = 50
# Smooth networks gain more later, so with each heat ReLU must lead by this factor more.
_KINK_HANDICAP = 3


class Kind:
    """An activation, a depth and a way to start, with the entrants that `enter` has made."""

    def __init__(self, enter: Callable[[], Grower]) -> None:
        self._enter = enter
        self.entrants = [enter()]

    def fresh_start(self) -> Grower:
        grower = self._enter()
        # A gentle first round finds some structures more often, and others less.
        grower.temper.is_gentle = len(self.entrants) % 2 == 1
        self.entrants.append(grower)
        return grower


class Heats:
    def __init__(self, kinds: list[Kind], allowance: Allowance, max_steps: int) -> None:
        self.kinds, self.allowance = kinds, allowance
        # Whoever caps the steps wants a short fit, so fresh starts take about as many at most.
        self.most_fresh_starts = min(max_steps // _STEPS_PER_START, _MOST_FRESH_STARTS)
        self.field = [kind.entrants[0] for kind in kinds]
        self.handicap = 1

    def winner(self) -> Grower:
        field, given = self.field, 0.0
        while True:
            work = self.allowance.whole * min(_HEAT_SHARE / len(field), _ENTRANT_SHARE)
            work = work if given else min(work, _AMPLE_WORK)
            for grower in field:
                if not self._is_over:
                    grower.run(work)
            if given < _TELLING_WORK <= given + work:
                self._add_fresh_starts(given + work)
            if exact := [grower for grower in field if grower.is_exact]:
                return exact[0]
            field.sort(key=self._standing)
            del field[min(math.ceil(len(field) / 2.5), _MOST_SURVIVORS) :]
            if len(field) == 1:
                return field[0]
            given += work
            self.handicap *= _KINK_HANDICAP

    def _add_fresh_starts(self, work: float) -> None:
        last_share = self.allowance.share_left - _FRESH_SHARE
        for _ in range(self.most_fresh_starts):
            if self._is_over or self._is_level or self.allowance.share_left <= last_share:
                return
            self.field.append(self._next_kind().fresh_start())
            self.field[-1].run(work)

    def _next_kind(self) -> Kind:
        """Starts go to the kinds in the ratio 1/2 : 1/3 : 1/4..., best first.

        ReLU leads early however it will end, so it gets them only if no kind is smooth.
        """
        kinds = [kind for kind in self.kinds if not kind.entrants[0].is_kinked] or self.kinds
        ranked = sorted(kinds, key=lambda kind: min(map(self._standing, kind.entrants)))
        return min(ranked, key=lambda kind: (ranked.index(kind) + 2) * len(kind.entrants))

    @property
    def _is_over(self) -> bool:
        is_won = any(grower.is_exact for grower in self.field)
        return is_won or self.allowance.share_left <= _KEPT_SHARE

    @property
    def _is_level(self) -> bool:
        leaders = sorted(map(self._standing, self.field))[:_N_LEADERS]
        return len(leaders) == _N_LEADERS and leaders[-1] < _LEVEL * leaders[0]

    def _standing(self, grower: Grower) -> float:
        return grower.best_score * self.handicap**grower.is_kinked
