"""Tuning the neighbours' scales, so that training rows correct the held-out ones best."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sklearn_gtnn.learners.neighbors.directions import Directions
from sklearn_gtnn.learners.neighbors.store import Store, unpacked
from sklearn_gtnn.linalg import TINY_32
from sklearn_gtnn.model.tree_search import ROUGH, TreeSearch
from sklearn_gtnn.nn.embedding import soft_clip
from sklearn_gtnn.nn.neighbors import Neighbors, kernel
from sklearn_gtnn.training.optimizers import AdamW
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows

_STEPS, _RATE = 11, 0.2
# Rounds of steps go on while each cuts the loss by this share.
_MOST_ROUNDS, _LEAST_GAIN = 6, 0.01
# The logarithm of the factor by which the second start favours its two directions.
_FOCUS = 3.5
#: A tuning has so many numbers beside the scales of the blocks.
N_COMMON = 4
# The parts of a tuning's vector. The mix has a factor on the weights, and then two shares.
_BLOCKS, _OVERALL, _MIX, _SHARES = slice(-4), -4, slice(-3, None), slice(-2, None)


@dataclass(frozen=True)
class Trial:
    """Rows that a team held out, its outputs for them, and the store of its own training rows."""

    rows: Rows
    outputs: Tensor
    store: Store

    def take(self, index: slice) -> "Trial":
        return replace(self, rows=self.rows.take(index), outputs=self.outputs[index])


@dataclass(frozen=True)
class Tuning:
    """Logarithms of the blocks' scales and of a factor on all of them, and the store's `mix`."""

    vector: Tensor
    directions: Directions
    n_neighbors: int

    @property
    def scales(self) -> Tensor:
        return (self.vector[_BLOCKS] + self.vector[_OVERALL]).exp()

    def penalty(self) -> Tensor:
        """A Cauchy prior, in rows' worth of loss. It leaves a scale that matters nearly free.

        The factors on all scales and on all weights have none.
        """
        return 2 * torch.cat([self.vector[_BLOCKS], self.vector[_SHARES]]).square().log1p().sum()

    @property
    def projection(self) -> Tensor:
        return self.directions.projection(self.scales)

    def module(self, store: Store) -> Neighbors:
        return store.module(self.n_neighbors, self.projection, self.vector[_MIX])


def first_tunings(directions: Directions, n_neighbors: int, store: Store) -> list[Tuning]:
    """One along all directions, and one along the roughest two.

    Detail that lies in a plane is hidden from neighbours along all directions, and so gives their
    tuning no gradient towards it.
    """
    vectors = directions.basis.new_zeros(2, directions.n_blocks + N_COMMON).float()
    starts = [Tuning(vector, directions, n_neighbors) for vector in vectors]
    starts[1].vector[directions.roughest] = _FOCUS
    for tuning in starts:
        points = tuning.module(store).points
        # At the start, a point is typically at a distance of 2 from its fourth nearest.
        places = points[:: 1 + len(points) // 200]
        farthest = TreeSearch(points, ROUGH)(places, min(5, len(points)))[:, -1]
        distance = (points[farthest] - places).norm(dim=1).mean().clamp(min=1e-6)
        tuning.vector[_OVERALL] = (2 / distance).log()
    return starts


def tuned(starts: list[Tuning], trials: list[Trial], clock: Clock) -> tuple[Tuning, float]:
    """With its share of the uncorrected loss. Each round finds the neighbours anew."""
    n_rows = sum(len(trial.rows) for trial in trials)
    firsts = (_improved(start, trials) for start in starts)
    tuning, share = min(firsts, key=lambda first: first[1] + first[0].penalty() / n_rows)
    for _ in range(1, _MOST_ROUNDS):
        if clock.left <= 0:
            break
        before, (tuning, share) = share, _improved(tuning, trials)
        if not share < (1 - _LEAST_GAIN) * before:
            break
    return tuning, share


def _improved(tuning: Tuning, trials: list[Trial]) -> tuple[Tuning, float]:
    """After some steps of Adam, on the neighbours that the rows have at present."""
    parts = zip(*(_neighborhoods(tuning, trial) for trial in trials), strict=True)
    squares, weights, residuals, offsets, errors, weight = map(torch.cat, parts)
    weight = weight / (weight * errors.square()).sum().clamp(min=TINY_32)
    vector = tuning.vector.clone().requires_grad_()
    tuning, optimizer = replace(tuning, vector=vector), AdamW([{"params": [vector]}], _RATE, 0.99)
    for _ in range(_STEPS):
        with torch.enable_grad():
            factor, residual_share, output_share = unpacked(vector[_MIX])
            pulls = (factor * weights * kernel(squares @ tuning.scales.square()))[..., None]
            values = residual_share * residuals + output_share * offsets
            share = (weight * (errors + (pulls * values).sum(1) / (1 + pulls.sum(1))) ** 2).sum()
            cost = share + tuning.penalty() / len(errors)
        vector.grad = torch.autograd.grad(cost, vector)[0].nan_to_num(0, 0, 0)
        optimizer.step()
    return replace(tuning, vector=vector.detach()), float(share.detach())


def _neighborhoods(tuning: Tuning, trial: Trial) -> tuple[Tensor, ...]:
    """For each row and each of its nearest points, what tuning doesn't change."""
    rows, store, directions = trial.rows, trial.store, tuning.directions
    module, basis, clipped = tuning.module(store), directions.basis.float(), soft_clip(rows.x)
    search = TreeSearch(module.points, ROUGH)
    index = search(clipped @ module.projection, module.n_neighbors + 1)
    differences = (store.x @ basis)[index] - (clipped @ basis)[:, None]
    by_block = differences.square() @ torch.eye(directions.n_blocks).float()[directions.blocks]
    offsets = store.outputs[index] - trial.outputs[:, None]
    of_points = by_block, store.weights[index], store.residuals[index], offsets
    return *of_points, trial.outputs - rows.y, rows.weight[0]
