"""Choosing among activations, depths and starts by growing each a little."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np

from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.training.greedy.allowance import Allowance
from sklearn_gtnn.training.greedy.cubing import can_cube, grow_cubed
from sklearn_gtnn.training.greedy.grower import Grower, Plan
from sklearn_gtnn.training.greedy.heats import Heats, Kind
from sklearn_gtnn.training.greedy.mirroring import can_mirror, grow_mirrored
from sklearn_gtnn.training.greedy.spreading import can_spread, spread
from sklearn_gtnn.training.greedy.starts import axes_start, carrier_start
from sklearn_gtnn.training.rows import Rows

# The most that a rival to the winner of the heats may take.
_SMOOTH_SHARE, _KINKLESS_SHARE = 0.35, 0.22
# How much the rest of the allowance usually divides the winner's squared error by.
_GAIN_TO_COME = 100
_NEARLY_EXACT = 1e-9
# A fit of fewer steps is too short to be worth a race.
_FEWEST_STEPS = 100


def race(
    shapes: list[Architecture],
    rows: Rows,
    validation: Rows | None,
    plan: Plan,
    allowance: Allowance,
    rng: np.random.Generator,
) -> Grower:
    """The winner of the heats, or a rival that beats it. It keeps what it has learned."""

    def enter(start: Callable[[], Network]) -> Grower:
        return Grower(start(), rows, validation, plan, allowance, rng)

    if plan.max_steps < _FEWEST_STEPS:
        return enter(partial(carrier_start, shapes[0], rows, plan, rng))
    kinds = []
    for shape in shapes:
        kinds.append(Kind(partial(enter, partial(carrier_start, shape, rows, plan, rng))))
        if network := axes_start(shape, rows, plan, allowance, rng):
            kinds.append(Kind(partial(enter, partial(copy.deepcopy, network))))
        if allowance.share_left < 0.7:
            break
    winner = Heats(kinds, allowance, plan.max_steps).winner()
    entrants = [grower for kind in kinds for grower in kind.entrants]
    if winner.is_exact and winner.is_kinked:
        return _smooth_if_possible(winner, entrants)
    if winner.is_exact or validation is None or not plan.takes_rivals:
        return winner
    if all(grower.is_kinked for grower in entrants):
        return _against_kinkless(winner)
    return _against_spread(winner, entrants, validation)


def _smooth_if_possible(winner: Grower, entrants: list[Grower]) -> Grower:
    """ReLU holds a plane exactly too, but may bend it where there are no rows."""
    smooth = [grower for grower in entrants if not grower.is_kinked]
    if not smooth:
        return winner
    rival = min(smooth, key=lambda grower: grower.best_score)
    rival.run(_SMOOTH_SHARE * winner.allowance.whole)
    return rival if rival.best_score < _NEARLY_EXACT else winner


def _against_spread(winner: Grower, entrants: list[Grower], validation: Rows) -> Grower:
    """The spread network, if it is further ahead than the winner can be expected to get."""
    if not (shallow := list(filter(can_spread, entrants))):
        return winner
    source = min(shallow, key=lambda grower: grower.best_score)
    rival = spread(source, _SMOOTH_SHARE * winner.allowance.whole)
    winner.restore_best()
    is_far_ahead = _GAIN_TO_COME * rival.loss_on(validation) < winner.loss_on(validation)
    return rival if is_far_ahead else winner


def _against_kinkless(winner: Grower) -> Grower:
    """A mirrored or a cubed network, if it is better for the same work."""
    if not (can_mirror(winner) or can_cube(winner)):
        return winner
    work = _KINKLESS_SHARE * winner.allowance.whole
    winner.run(work)
    if winner.is_exact:
        return winner
    rival = grow_mirrored(winner, work) if can_mirror(winner) else grow_cubed(winner, work)
    return rival if rival and rival.best_score < winner.best_score else winner
