import math
from itertools import chain, repeat

import numpy as np
import pytest
import torch
from helpers import random_network, random_rows

from sklearn_gtnn.neurons import Quadratic
from sklearn_gtnn.training.greedy.allowance import Allowance
from sklearn_gtnn.training.greedy.grower import Grower, Plan
from sklearn_gtnn.training.greedy.heats import Heats, Kind
from sklearn_gtnn.training.greedy.temper import Temper
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows


class Runner:
    """Stands in for a grower whose score is known."""

    def __init__(self, score, allowance, is_kinked):
        self.best_score, self.is_exact = math.inf, False
        self.score, self.allowance, self.is_kinked = score, allowance, is_kinked
        self.temper = Temper()

    def run(self, work):
        self.allowance.spent += work
        self.best_score, self.is_exact = self.score, self.score == 0


def hold(smooth, kinked=(), total=36, max_steps=10**5):
    """Each kind is a list of its entrants' scores, of which the last repeats."""
    allowance = Allowance(total, Clock())

    def kind(scores, is_kinked):
        scores = chain(scores, repeat(scores[-1]))
        return Kind(lambda: Runner(next(scores), allowance, is_kinked))

    kinds = [kind(s, False) for s in smooth] + [kind(s, True) for s in kinked]
    winner = Heats(kinds, allowance, max_steps).winner()
    return winner, [len(kind.entrants) for kind in kinds], allowance


def test_a_kind_that_began_unluckily_can_still_win():
    winner, counts, allowance = hold([[0.1, 0.2], [0.5, 0.6, 1e-4, 0.7], [0.9]], kinked=[[0.01]])
    assert winner.score == 1e-4
    assert counts[1] > counts[0] > counts[2] > counts[3] == 1
    assert 0.4 < allowance.share_left < 0.6


def test_relu_gets_fresh_starts_if_it_is_alone():
    winner, _, _ = hold([], kinked=[[0.1, 0.3, 0.01, 0.3]])
    assert winner.score == 0.01


@pytest.mark.parametrize(("scores", "n_entrants"), [([0.5, 0.51], 4), ([0.5, 0, 0.1], 2)])
def test_fresh_starts_end_at_a_noise_floor_or_an_exact_fit(scores, n_entrants):
    winner, counts, _ = hold([scores])
    assert (winner.score, counts) == (min(scores), [n_entrants])


@pytest.mark.parametrize(
    ("limit", "n_entrants"),
    [({"total": 0}, 1), ({"total": 1}, 1), ({"total": 1e6}, 61), ({"max_steps": 100}, 3)],
)
def test_the_field_is_bounded(limit, n_entrants):
    assert hold([[0.01, 0.5]], **limit)[1] == [n_entrants]


def test_a_round_that_is_broken_off_goes_on_as_if_it_had_not_been():
    rows = random_rows(300)
    rows = Rows(rows.x, (rows.x[:, :1] * rows.x[:, 1:2]).sin(), rows.weight)
    whole, broken = (
        Grower(
            random_network([Quadratic()], (2,), activation="tanh"),
            rows,
            None,
            Plan(),
            Allowance(10, Clock()),
            np.random.default_rng(0),
        )
        for _ in range(2)
    )
    expected = list(whole.round())
    broken.run(1e-9)
    assert len(expected) > 3
    torch.testing.assert_close(list(broken.round()), expected[1:])
