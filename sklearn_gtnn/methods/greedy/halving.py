"""Successive halving among the kinds of network."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cached_property

from sklearn_gtnn.methods.greedy.grower import Grower
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.work import WorkBudget

# The share of the budget that halving takes. Each rung gets an equal part of it.
_HALVING_SHARE = 0.35
# Smooth networks improve faster in later rounds, so ReLU's score is multiplied by this in each rung
# after the first.
_KINK_HANDICAP = 6
# A contender whose score is this many times the best is dropped, even from the better half.
_HOPELESS = 50


@dataclass(eq=False)
class Contender:
    """One kind of network, with a grower for each member. They are made when first needed."""

    start: Callable[[], list[Grower]]
    #: From a grower's network to the one that the user gets.
    convert: Callable[[Network], Network] = lambda network: network

    #: False for a network that is only a step towards one that the settings allow.
    is_shown: bool = True
    has_had_round: bool = False

    @cached_property
    def growers(self) -> list[Grower]:
        return self.start()

    @property
    def score(self) -> float:
        return sum(grower.score for grower in self.growers) / len(self.growers)

    @property
    def is_exact(self) -> bool:
        return all(grower.is_exact for grower in self.growers)

    @property
    def is_done(self) -> bool:
        return all(grower.is_done for grower in self.growers)

    def networks(self) -> list[Network]:
        return [self.convert(grower.best.network) for grower in self.growers]

    def rounds(self, work: float, budget: WorkBudget) -> Iterator["Contender"]:
        """Yield after each round of all members: one at least, and then for as long as `work`."""
        end = budget.spent + work
        while True:
            for grower in self.growers:
                if not grower.is_done:
                    grower.round(work / len(self.growers))
            self.has_had_round = True
            yield self
            if self.is_done or budget.spent >= end or budget.left <= 0:
                return


def successive_halving(
    field: list[Contender], budget: WorkBudget
) -> Generator[Contender, None, Contender]:
    """Yield each contender after each of its rounds, and return the last one left."""
    n_rungs = math.ceil(math.log2(len(field)))
    handicap = 1

    def standing(contender: Contender) -> float:
        is_kinked = contender.growers[0].best.network.architecture.activation == "relu"
        return contender.score * handicap**is_kinked

    while len(field) > 1:
        work, tried = _HALVING_SHARE * budget.whole / n_rungs / len(field), []
        for contender in field:
            yield from contender.rounds(work, budget)
            tried.append(contender)
            if contender.is_exact:
                return contender
            # Rounds that cost far more than planned leave no room for the other kinds.
            if budget.left < _HALVING_SHARE * budget.whole:
                return min(tried, key=standing)
        field = sorted(field, key=standing)[: math.ceil(len(field) / 2)]
        field = [each for each in field if standing(each) <= _HOPELESS * standing(field[0])]
        handicap *= _KINK_HANDICAP
    return field[0]
