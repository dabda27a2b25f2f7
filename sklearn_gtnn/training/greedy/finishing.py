"""The two stages that follow the rounds of growth."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from sklearn_gtnn.training.greedy.allowance import forward_cost, placement_cost, step_cost
from sklearn_gtnn.training.greedy.grower import Grower

_WIDENING_ROWS = 16_000
_POLISH_STEPS = 30


def room_to_widen(grower: Grower) -> float:
    """From 0, at the size limit, to 1, at a quarter of it or less."""
    shape = grower.network.architecture
    room = min(grower.budget / shape.n_params, len(grower.rows) / 3 / sum(shape.widths))
    return 0.0 if shape.branched or grower.is_scarce else float(np.clip((room - 1.1) / 3, 0, 1))


def widen(grower: Grower) -> Iterator[Tensor]:
    """Add neurons and fit only their outgoing weights, for as long as that pays.

    Tuning costs the cube of the parameters and this the cube of the neurons, so the end of the
    allowance buys several times as many neurons this way.
    """
    sampler, allowance = grower.sampler, grower.allowance
    while room_to_widen(grower) and not grower.is_exact:
        shape, best = grower.network.architecture, grower.best_score
        rows = sampler.draw(min(sampler.size(2.5 * sum(shape.widths)), _WIDENING_ROWS))
        cost = placement_cost(shape, len(rows), 600 + 4 * min(max(shape.widths), 400))
        if 1.4 * cost + 8 * forward_cost(shape, len(grower.rows)) > allowance.left:
            return
        goal = min(1.5 * shape.n_params, grower.budget)
        n_tried = grower.placer.grow(grower.network, rows, goal, grower.max_widths)
        allowance.spent += placement_cost(shape, len(rows), n_tried)
        grower.refit_output(rows)
        yield grower.optimizer.losses
        wider = grower.network.architecture
        n_untuned = wider.n_params - shape.n_params - (sum(wider.widths) - sum(shape.widths))
        grower.n_untuned += n_untuned
        grower.assess()
        if grower.verdict.score > (1 - grower.plan.tol) * best:
            grower.n_untuned -= n_untuned * (grower.verdict.score > best)
            grower.restore_best()
            return


def polish(grower: Grower) -> Iterator[Tensor]:
    """Tune on a large sample or, if the network is too large for that, refit the output layer."""
    shape, sampler = grower.network.architecture, grower.sampler
    rows = sampler.draw(sampler.size(min(1.5 * shape.n_params, 3000)))
    with grower.pausing(grower.allowance.left - 4 * forward_cost(shape, len(grower.rows))):
        is_affordable = step_cost(shape, len(rows)) < grower.work_left
        n_steps = _POLISH_STEPS if is_affordable and shape.n_params <= grower.max_params else 0
        yield from grower.tune(rows, n_steps, patient=True)
