"""Choosing among the recipes by successive halving on held-out rows.

At each rung the candidates' work is doubled. Before its turn, a candidate is dropped if it can no
longer hope to pass the leader. The last one left trains on from where it stands.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from sklearn_gtnn.methods.candidate import Candidate, Job
from sklearn_gtnn.methods.recipes import Recipe
from sklearn_gtnn.preprocessing.repeats import hashes
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.settings.resolve import FEWEST_TO_SPLIT
from sklearn_gtnn.training.pace import Clock

# The rungs, as shares of a search's work. An ensemble costs far less, and ends at the second.
_SHARES = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, math.inf)
# Of a method's two transforms, only the better trains past this share.
_BOTH_TRANSFORMS = 1 / 8
# Where a search's loss is falling, each doubling of its work can cut it this many times more.
_MOST_HOPE = 8
# An unfinished candidate's loss counts this many times, so that a tie costs no more time.
_UNFINISHED = 1.2
# A leader with this loss has found next to nothing, so until this share it rules nothing out.
_BLIND_LOSS, _BLIND_SHARE = 0.8, 1 / 4
# More rows than this add cost to the comparison, and no precision that matters.
_MOST_ROWS = 50_000


def choose(asked: dict[str, Any], recipes: list[Recipe], job: Job) -> Candidate:
    """The best candidate. It is untrained unless it was compared just as the user asked."""
    samples, best = recipes[0].samples, recipes[0]
    if len(recipes) > 1 and len(samples) > 1:
        trial, groups = _trial_settings(asked, samples, job), _trial_groups(best, job)

        def candidate(recipe: Recipe) -> Candidate:
            rows = replace(recipe.samples, groups=groups).thinned(_MOST_ROWS)
            return Candidate(replace(recipe, samples=rows).plan(trial), job)

        winner = _Race(job.clock).winner(recipes, candidate)
        if trial == asked and groups is samples.groups and len(samples) <= _MOST_ROWS:
            return winner.candidate
        best = winner.recipe
    return Candidate(best.plan(asked), job)


def _trial_settings(asked: dict[str, Any], samples: Samples, job: Job) -> dict[str, Any]:
    """A comparison needs held-out rows, and the user's callbacks should see only one fit."""
    trial = asked | {"callbacks": None} if asked["callbacks"] else asked
    if job.validation is None and len(samples) < FEWEST_TO_SPLIT:
        return trial | {"early_stopping": True}
    if job.validation is None and asked["early_stopping"] is False:
        return trial | {"early_stopping": "auto"}
    return trial


def _trial_groups(recipe: Recipe, job: Job) -> np.ndarray | None:
    """The rows to hold out together.

    A row whose replicate was trained on says nothing about the points between the settings. So
    where most rows are replicates, whole settings are held out.
    """
    samples = recipe.samples
    if samples.groups is not None:
        return samples.groups if samples.n_groups > 1 else None
    if job.validation is not None or not recipe.encoder.n_continuous:
        return None
    settings = np.unique(hashes(samples.x), return_inverse=True)[1]
    return settings if 1 < settings.max() + 1 <= len(samples) / 2 else None


@dataclass(eq=False)
class _Entry:
    """A candidate, and how it stands."""

    recipe: Recipe
    candidate: Candidate
    #: Each row's held-out loss, and its weight, which is 0 for a row that wasn't held out.
    losses: Any = None
    weight: Any = None
    #: The factor by which its last turn cut its loss.
    gain: float = 1.0

    @property
    def is_search(self) -> bool:
        return self.candidate.plan.settings.solver.grows

    @property
    def loss(self) -> float:
        return self._loss_on(self.weight > 0)

    def over(self, other: "_Entry") -> float:
        """The ratio of their losses, on the rows that both held out."""
        shared = (self.weight > 0) & (other.weight > 0)
        return self._score(shared) / other._score(shared)

    def take_turn(self, share: float, added: float, clock: Clock) -> None:
        """Train to this share of a search's work, of which `added` is new since the last rung."""
        run, pace = self.candidate.run, 1 if self.is_search else 1 / _SHARES[1]
        if self.losses is not None and (run.is_done or run.progress >= pace * share):
            return
        turn = Clock(clock.limit and min(pace * added * clock.limit, clock.left / 3))
        self.candidate.advance(pace * share if pace * share < 1 else math.inf, turn)
        before = 0 if self.losses is None else self.loss
        self.losses, self.weight = self.candidate.held_out_losses()
        self.gain = max(1, before / self.loss)

    def _score(self, rows: np.ndarray) -> float:
        run = self.candidate.run
        return self._loss_on(rows) * run.solver.optimism() * (1 if run.is_done else _UNFINISHED)

    def _loss_on(self, rows: np.ndarray) -> float:
        weight = self.weight[rows] / max(self.weight[rows].sum(), 1e-300)
        return float(np.clip(np.nan_to_num(self.losses[rows] @ weight, nan=1e30), 1e-30, 1e30))


class _Race:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.field: list[_Entry] = []
        self.errors: list[ValueError] = []
        #: The first entry that is no search, even once it has been dropped.
        self.ensemble: _Entry | None = None

    def winner(self, recipes: list[Recipe], candidate: Callable[[Recipe], Candidate]) -> _Entry:
        for recipe in recipes:
            if self._may_start(recipe):
                self._start(recipe, candidate)
        for rung, share in enumerate(_SHARES[1:], start=1):
            for entry in sorted(self.field, key=lambda each: each.over(self._leader())):
                if len(self.field) == 1 or self.clock.left <= 0:
                    break
                if rung > 1 and self._is_beaten(entry, _SHARES[rung - 1]):
                    self.field.remove(entry)
                else:
                    self._give_turn(entry, share, _SHARES[rung - 1])
        return self._leader()

    def _may_start(self, recipe: Recipe) -> bool:
        if not self.field:
            return True
        # A second method tries the logarithm only if it has put the first in the lead.
        if recipe.transform == "log" and any(e.recipe.transform == "log" for e in self.field):
            return self._leader().recipe.transform == "log"
        return self.clock.left > self.clock.elapsed

    def _start(self, recipe: Recipe, candidate: Callable[[Recipe], Candidate]) -> None:
        self.field.append(entry := _Entry(recipe, candidate(recipe)))
        self._give_turn(entry, _SHARES[0], _SHARES[0])
        if self.ensemble is None and not entry.is_search:
            self.ensemble = entry

    def _give_turn(self, entry: _Entry, share: float, added: float) -> None:
        try:
            entry.take_turn(share, added, self.clock)
        except ValueError as error:  # it diverged, or ran out of memory
            self.errors.append(error)
            self.field.remove(entry)

    def _leader(self) -> _Entry:
        if not self.field:
            raise self.errors[0]
        return reduce(lambda best, each: each if each.over(best) < 1 else best, self.field)

    def _is_beaten(self, entry: _Entry, share: float) -> bool:
        """Given that it has had this share of its work."""
        leader, recipe = self._leader(), entry.recipe
        if entry is leader:
            return False
        twins = (e for e in self.field if e.recipe.solver == recipe.solver and e.is_search)
        if share >= _BOTH_TRANSFORMS and any(entry.over(twin) > 1 for twin in twins):
            return True
        if entry.candidate.run.is_done:
            return True
        is_blind = leader.loss > _BLIND_LOSS and share < _BLIND_SHARE and recipe.solver == "auto"
        # An ensemble that has stopped gaining is limited by the data, and so are the others.
        hope = min(self.ensemble.gain**2, _MOST_HOPE) if self.ensemble else _MOST_HOPE
        n_doublings = -math.log2(share)
        return not is_blind and entry.over(leader) ** (1 / n_doublings) > hope * entry.gain
