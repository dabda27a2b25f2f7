"""Successive halving, with fresh starts for the kinds of network that do well.

Whether a deep network finds a function's structure is settled in its first rounds, and largely by
luck. One that misses it ends up to a thousand times worse, however far it grows.
"""

import math
from collections.abc import Callable

from sklearn_gtnn.training.growth.allowance import Allowance
from sklearn_gtnn.training.growth.grower import Grower

# The shares of the allowance for each heat, for each entrant in it at most, and for fresh starts.
_HEAT_SHARE, _ENTRANT_SHARE, _FRESH_SHARE = 0.1, 0.05, 0.22
# Luck shows after the first amount of work, and the first heat needs no more than the second.
_TELLING_WORK, _AMPLE_WORK = 0.22, 0.35
# Fresh starts end when this many leaders' squared errors lie within this factor.
_N_LEADERS, _LEVEL = 4, 1.3
_MOST_SURVIVORS = 5
# Smooth networks gain more later, so with each heat ReLU must lead by this factor more.
_KINK_HANDICAP = 3


class Heats:
    """`enter(kind)` makes a new entrant of one of `n_kinds`."""

    def __init__(self, enter: Callable[[int], Grower], n_kinds: int, allowance: Allowance) -> None:
        self.enter, self.allowance = enter, allowance
        self.by_kind = [[enter(kind)] for kind in range(n_kinds)]
        self.handicap = 1

    @property
    def entrants(self) -> list[Grower]:
        return [grower for growers in self.by_kind for grower in growers]

    def winner(self) -> Grower:
        field, given = self.entrants, 0.0
        while len(field) > 1 or not given:
            work = self.allowance.whole * min(_HEAT_SHARE / len(field), _ENTRANT_SHARE)
            work = work if given else min(work, _AMPLE_WORK)
            for grower in field:
                self._run(grower, work)
                if grower.is_exact:
                    return grower
            if given < _TELLING_WORK <= given + work:
                self._add_fresh_starts(field, given + work)
            field.sort(key=self._standing)
            del field[min(math.ceil(len(field) / 2.5), _MOST_SURVIVORS) :]
            given, self.handicap = given + work, self.handicap * _KINK_HANDICAP
            if field[0].is_exact or self._is_late:
                break
        return field[0]

    def _add_fresh_starts(self, field: list[Grower], work: float) -> None:
        last_share = self.allowance.share_left - _FRESH_SHARE
        while self.allowance.share_left > last_share:
            leaders = sorted(map(self._standing, field))[:_N_LEADERS]
            is_level = len(leaders) == _N_LEADERS and leaders[-1] < _LEVEL * leaders[0]
            if is_level or field[-1].is_exact or self._is_late:
                return
            kind = self._next_kind()
            grower = self.enter(kind)
            # A gentle first round finds some structures more often, and others less.
            grower.temper.is_gentle = len(self.by_kind[kind]) % 2 == 1
            self._run(grower, work)
            self.by_kind[kind].append(grower)
            field.append(grower)

    def _next_kind(self) -> int:
        """The nth best kind gets 1/n as many starts as the best."""
        kinds = self.by_kind
        smooth = [kind for kind, growers in enumerate(kinds) if not growers[0].is_kinked]
        ranked = sorted(
            smooth or range(len(kinds)), key=lambda kind: min(map(self._standing, kinds[kind]))
        )
        return min(ranked, key=lambda kind: (ranked.index(kind) + 2) * len(kinds[kind]))

    def _run(self, grower: Grower, work: float) -> None:
        if not self._is_late:
            grower.run(work)

    @property
    def _is_late(self) -> bool:
        return self.allowance.share_left <= 0.3

    def _standing(self, grower: Grower) -> float:
        return grower.best_score * self.handicap**grower.is_kinked
