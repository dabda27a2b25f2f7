"""Choosing among activations, depths and starts by growing each a little."""

import math

import numpy as np

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.growth.allowance import Allowance
from sklearn_gtnn.training.growth.grower import Grower, Plan, exhaust
from sklearn_gtnn.training.growth.starts import axes_start, carrier_start
from sklearn_gtnn.training.rows import Rows

# The share of the allowance for each heat, and for each entrant in it at most.
_HEAT_SHARE = 0.1
_ENTRANT_SHARE = 0.05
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
    """Successive halving, on held-out error. The winner keeps what it has learned."""
    is_short = plan.max_steps < _FEWEST_STEPS
    entrants = []
    for shape in shapes[:1] if is_short else shapes:
        starts = [carrier_start(shape, rows, plan, rng)]
        if not is_short and (network := axes_start(shape, rows, plan, allowance, rng)):
            starts.append(network)
        entrants += [Grower(start, rows, validation, plan, allowance, rng) for start in starts]
        if allowance.share_left < 0.7:
            break
    total = allowance.left
    while len(entrants) > 1:
        work = total * min(_HEAT_SHARE / len(entrants), _ENTRANT_SHARE)
        for grower in entrants:
            with grower.pausing(work if allowance.share_left > 0.3 else 0):
                while not grower.is_done and grower.work_left > 0:
                    exhaust(grower.round())
            if grower.is_exact:
                return grower
        entrants.sort(key=lambda grower: grower.best_score)
        del entrants[math.ceil(len(entrants) / 2.5) :]
    return entrants[0]
