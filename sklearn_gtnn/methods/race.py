"""Successive halving among the candidates.

Each rung doubles their work. Before its turn, a candidate is dropped if it couldn't pass the leader
even if its loss kept falling as fast as is plausible. The last one left trains on from there.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from sklearn_gtnn.methods.baseline import nearest_neighbour_loss
from sklearn_gtnn.methods.candidate import Candidate
from sklearn_gtnn.methods.mixed_points import FEW_ROWS
from sklearn_gtnn.methods.random_features.fitting import SCALE_ROWS
from sklearn_gtnn.methods.recipes import Recipe
from sklearn_gtnn.training.pace import Clock

# The constants here were set on the developed problems of examples/benchmarks/choice.py.
# The rungs, as shares of a search's work. An ensemble costs far less, and ends at the second.
_SHARES = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, math.inf)
# Of a search's two transforms, only the better trains past this share; growth shows it later.
_TRANSFORM_SHARE, _GROWTH_TRANSFORM_SHARE = 1 / 8, 1 / 4
# The most by which a doubling of work is expected to beat the gain of the doubling before it.
_MOST_SPEEDUP = 30
# Below this share of the variance, the leader's loss shows that the data has little noise.
_NOISY_LOSS = 0.02
# An unfinished candidate's loss counts this many times, so that a near tie costs no more time.
_UNFINISHED = 1.2
# Early losses rule nothing out if they rest on so few rows. Nor do they for growth, which can find
# structure suddenly, while the leader's is above this share of the variance or twice a nearest
# neighbour's loss. A candidate then gets at least this share of its work.
_FEW_ROWS, _UNINFORMED_LOSS, _UNINFORMED_SHARE = 30, 0.8, 1 / 4
# On up to so many rows, and at least so many for each input, random features are the likely winner.
_DESIGN_ROWS, _ROWS_PER_INPUT = 120, 4
# On tables, `monotonic_cst` raises the loss by up to 1.7 times, so a search must lead by more.
_CLEAR_LEAD = 0.5
# Only a grown network holds waves that carry on, so for a forecast it may have this much more loss.
_FORECAST_ALLOWANCE = 2


@dataclass(eq=False)
class Entry:
    """A candidate, and how it stands."""

    recipe: Recipe
    candidate: Candidate
    #: Whether the rows are a small design, where a single one can make up most of the loss.
    is_design: bool = False
    #: Each row's held-out loss, and its weight, which is 0 for a row that wasn't held out.
    losses: Any = None
    weight: Any = None
    inflation: float = 1.0
    surprise: float | None = None
    first_rung: int = 0
    #: The factor by which its last turn's training cut its loss.
    gain: float = 1.0

    @property
    def is_search(self) -> bool:
        return self.candidate.plan.settings.solver.grows

    @property
    def is_growth(self) -> bool:
        return self.is_search and self.recipe.solver != "random_features"

    @property
    def loss(self) -> float:
        return self._loss_on(self.weight > 0)

    def is_twin_of(self, other: "Entry") -> bool:
        """Whether the two differ only in the transform."""
        ours, theirs = self.recipe, other.recipe
        is_alike = (ours.preset, ours.solver) == (theirs.preset, theirs.solver)
        return is_alike and ours.transform != theirs.transform

    def over(self, other: "Entry") -> float:
        """The ratio of their losses, on the rows that both held out.

        Where both have the evidence, which counts rows of small and large targets alike, the result
        is the geometric mean of the two ratios.
        """
        shared = (self.weight > 0) & (other.weight > 0)
        ratio = self._score(shared) / other._score(shared)
        if self.surprise is None or other.surprise is None:
            return ratio
        return ratio**0.5 * math.exp(np.nan_to_num(self.surprise - other.surprise).clip(-60, 60))

    def beats(self, other: "Entry") -> bool:
        """One may have held out many more rows than they share, and done better on those.

        Its bad luck is then taken out, but for the part that is due to rows which both find hard.
        """
        shared = (self.weight > 0) & (other.weight > 0)
        likeness = _correlation(self.losses[shared], other.losses[shared])
        luck = other._bad_luck(shared) / self._bad_luck(shared)
        return self.over(other) * luck ** (1 - likeness) < 1

    def take_turn(self, rung: int, clock: Clock) -> None:
        run, pace = self.candidate.run, 1 if self.is_search else 1 / _SHARES[1]
        share = pace * _SHARES[rung]
        is_first = rung == self.first_rung
        if not is_first and (run.is_done or run.progress >= share):
            return
        # Under a time limit, a turn gets the same share of the time as of the work.
        turn = Clock(clock.limit and min(share * clock.limit / (2 if rung else 1), clock.left / 3))
        self.candidate.advance(share if share < 1 else math.inf, turn)
        before = 0 if is_first else self.loss
        held = self.candidate.held_out()
        self.losses, self.weight = self.candidate.row_losses(held)
        self.inflation = held.inflation
        self.surprise = self.candidate.surprise
        self.gain = max(1, before / self.loss * self.candidate.neighbors_share)

    def _bad_luck(self, rows: np.ndarray) -> float:
        return max(self._score(rows) / self._score(self.weight > 0), 1)

    def _score(self, rows: np.ndarray) -> float:
        handicap = 1 if self.candidate.run.is_done else _UNFINISHED
        loss = self._loss_on(rows, power=0.5 if self.is_design else 1)
        if self.is_growth and self.candidate.plan.settings.training.forecasts:
            handicap /= _FORECAST_ALLOWANCE
        return loss * self.inflation**2 * handicap

    def _loss_on(self, rows: np.ndarray, power: float = 1) -> float:
        """A power mean. It is positive and finite, so that ratios are defined."""
        weight = self.weight[rows] / max(self.weight[rows].sum(), 1e-300)
        return max(float(self.losses[rows].clip(0, 1e30) ** power @ weight) ** (1 / power), 1e-30)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of two sets of losses; 0 if it is negative, and 1 if it is undefined."""
    losses = np.clip([first, second], 0, 1e30)
    if losses.shape[1] < 3 or not (losses.var(axis=1) > 1e-100).all():
        return 1
    return max(float(np.corrcoef(losses)[0, 1]), 0)


class Race:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._field: list[Entry] = []
        #: Those that start late, and only if their twin lasts until then.
        self._waiting: list[Entry] = []
        self._errors: list[ValueError] = []
        #: The first entry that is no search, even once it has been dropped.
        self._ensemble: Entry | None = None
        self._is_design = self._is_without_ensemble = False

    def winner(self, recipes: list[Recipe], candidate: Callable[[Recipe], Candidate]) -> Entry:
        best, rival = self._last_left(recipes, candidate), self._ensemble
        # A search can lose its lead at the end: by its projection onto a monotone network, or by
        # learning each group of near-copies by heart.
        plan = best.candidate.plan
        may_worsen = plan.settings.projected_shape or plan.samples.n_groups < len(plan.samples)
        if may_worsen and rival and rival.candidate.run.is_done:
            best.take_turn(len(_SHARES) - 1, Clock())
            return rival if rival.beats(best) else best
        return best

    def _last_left(self, recipes: list[Recipe], candidate: Callable[[Recipe], Candidate]) -> Entry:
        n_rows, n_inputs = recipes[-1].samples.x.shape
        has_features = any(recipe.solver == "random_features" for recipe in recipes)
        self._is_design = has_features and _ROWS_PER_INPUT * n_inputs <= n_rows <= _DESIGN_ROWS
        if self._is_design:
            recipes = sorted(recipes, key=lambda recipe: recipe.solver != "random_features")
        for recipe in recipes:
            if recipe.preset == "table" and self._is_design and self._needs_no_ensemble():
                self._is_without_ensemble = True
                continue
            entry = Entry(recipe, candidate(recipe), self._is_design)
            if self._has_worse_transform(entry):
                self._waiting.append(entry)
            else:
                self._start(entry, 0)
        for rung in range(1, len(_SHARES)):
            if _SHARES[rung - 1] == _TRANSFORM_SHARE:
                self._start_waiting(rung)
            if self._ensemble and self._outdoes_projections(self._ensemble):
                return self._ensemble
            leader = self._leader()
            for entry in sorted(self._field, key=lambda each: each.over(leader)):
                if self._is_decided() or self._clock.left <= 0:
                    return self._leader()
                # It takes two turns to see a gain.
                if rung > entry.first_rung + 1 and self._is_beaten(entry, rung):
                    self._field.remove(entry)
                else:
                    self._give_turn(entry, rung)
        return self._leader()

    def _outdoes_projections(self, ensemble: Entry) -> bool:
        """On a long, noisy table, a search's small lead is what its projection would lose."""
        plan = ensemble.candidate.plan
        n_rows, n_outputs = plan.samples.y.shape
        is_monotone = bool(plan.settings.training.shapes[0].signs)
        if not (is_monotone and ensemble.candidate.run.is_done) or n_rows <= FEW_ROWS:
            return False
        rivals = [each for each in self._field if each is not ensemble]
        return ensemble.loss > _NOISY_LOSS * n_outputs and all(
            each.candidate.plan.settings.projected_shape and each.over(ensemble) > _CLEAR_LEAD
            for each in rivals
        )

    def _needs_no_ensemble(self) -> bool:
        """On a design: whether random features leave so little that an ensemble wouldn't beat them.

        A monotone ensemble wins there only by chance.
        """
        if any(each.candidate.plan.settings.projected_shape for each in self._field):
            return True
        losses = [each.loss for each in self._field if each.recipe.solver == "random_features"]
        return bool(losses) and min(losses) < _NOISY_LOSS * self._field[0].recipe.samples.y.shape[1]

    def _has_worse_transform(self, entry: Entry) -> bool:
        """Judged by an earlier method that has tried both."""
        alike = (each for each in self._field if each.recipe.transform == entry.recipe.transform)
        return any(each.over(twin) > 1 for each in alike for twin in self._twins(each))

    def _start(self, entry: Entry, rung: int) -> None:
        if not self._field or self._clock.left > self._clock.elapsed:
            entry.first_rung = rung
            self._field.append(entry)
            self._ensemble = self._ensemble or (None if entry.is_search else entry)
            self._give_turn(entry, rung)

    def _start_waiting(self, rung: int) -> None:
        while self._waiting:
            entry = self._waiting.pop()
            if self._is_design and self._has_worse_transform(entry):
                continue
            if not all(self._is_beaten(twin, rung) for twin in self._twins(entry)):
                self._start(entry, rung - 1)

    def _is_decided(self) -> bool:
        return len(self._field) == 1 and not any(map(self._twins, self._waiting))

    def _give_turn(self, entry: Entry, rung: int) -> None:
        try:
            entry.take_turn(rung, self._clock)
        except ValueError as error:  # it diverged, or would not fit in memory
            self._errors.append(error)
            self._field.remove(entry)
            self._ensemble = None if entry is self._ensemble else self._ensemble

    def _leader(self) -> Entry:
        if not self._field:
            raise self._errors[0]
        return reduce(lambda best, each: each if each.beats(best) else best, self._field)

    def _twins(self, entry: Entry) -> list[Entry]:
        return [each for each in self._field if each.is_twin_of(entry)]

    def _is_beaten(self, entry: Entry, rung: int) -> bool:
        """Before its turn at this rung."""
        share = _SHARES[rung - 1]
        if entry is (leader := self._leader()):
            return False
        if entry.candidate.run.is_done:
            return True
        if share < _UNINFORMED_SHARE and self._is_too_early_for(entry, leader):
            return False
        is_settled = share >= (_GROWTH_TRANSFORM_SHARE if entry.is_growth else _TRANSFORM_SHARE)
        if is_settled and any(entry.over(twin) > 1 for twin in self._twins(entry)):
            return True
        if self._is_design and entry.recipe.solver == "random_features":
            return False  # a single start says little of the average, which costs little here
        doublings_left = -math.log2(share)
        return entry.over(leader) ** (1 / doublings_left) > self._speedup(leader) * entry.gain

    def _speedup(self, leader: Entry) -> float:
        """Near 1 if the ensemble has stalled at a high loss: noise then limits every method."""
        cleanness = _NOISY_LOSS * leader.candidate.plan.samples.y.shape[1] / leader.loss
        if not self._ensemble:
            return min(
                math.sqrt(cleanness) if self._is_without_ensemble else math.inf, _MOST_SPEEDUP
            )
        # At a low effort, an ensemble also gains because it was cut short, which says less.
        effort = min(self._ensemble.candidate.plan.settings.training.effort, 1)
        return min(max(self._ensemble.gain ** (3 * effort), math.sqrt(cleanness)), _MOST_SPEEDUP)

    def _is_too_early_for(self, entry: Entry, leader: Entry) -> bool:
        n_rows, n_outputs = entry.candidate.plan.samples.y.shape
        if n_rows < _FEW_ROWS:
            return True
        if entry.recipe.solver == "random_features":  # whose first starts may be poor ones
            n_inputs = entry.recipe.samples.x.shape[1]
            has_starts = entry.candidate.run.progress >= _TRANSFORM_SHARE
            return _ROWS_PER_INPUT * n_inputs <= n_rows <= SCALE_ROWS and not has_starts
        # What only neighbours can fit, growth may yet find a formula for.
        unaided = leader.loss / leader.candidate.neighbors_share
        return entry.is_growth and unaided > n_outputs * self._untrained_loss

    @cached_property
    def _untrained_loss(self) -> float:
        samples = self._field[0].candidate.plan.samples
        return min(_UNINFORMED_LOSS, 2 * nearest_neighbour_loss(samples))
