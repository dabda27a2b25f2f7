"""The monotone network that is nearest to a free one.

Random features and growth are the most precise methods, but can't keep a direction. Monotone
functions are a convex set, so if the truth is among them, projecting a fit onto it brings the fit
nearer to the truth.
"""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from sklearn_gtnn.methods.mixed_points import FEW_ROWS, mixed_points
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.nn.network import packed
from sklearn_gtnn.training.gauss_newton.least_squares import losses_on
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import LevenbergMarquardt
from sklearn_gtnn.training.penalty import Penalty
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.work import WorkBudget, step_cost

_NEW_POINTS, _MOST_ROWS = 1000, 2000
# The prior keeps the network tame between the points. It is this share of the free one's loss.
_PRIOR_SHARE = 1e-4
# Steps come in rounds of so many, until a round cuts the expected error by less than this share.
_ROUND, _LEAST_GAIN = 8, 0.003


@dataclass(frozen=True)
class Projection:
    shape: Architecture
    #: The user's column of each input, and the columns that are categories.
    columns: np.ndarray
    categories: list[int]

    @torch.no_grad()
    def of(
        self, free: Network, loss: float, rows: Rows, budget: WorkBudget, rng: np.random.Generator
    ) -> tuple[Network, float]:
        """The network, and its mean squared difference from the `free` one, of held-out `loss`."""
        rows = rows.thinned(_MOST_ROWS)
        points = self._points(free, rows, rng)
        # What a constraint rules out acts as noise, which only other points show up.
        others = self._points(free, rows, rng).take(slice(len(rows), None))
        others, n_members, members = others.normalized(), self.shape.n_members, list[Network]()
        while len(members) < n_members:
            own = budget.part(budget.left / (n_members - len(members)))
            members.append(self._member(points, others, loss, own, rng))
        network = packed(members)
        return network, float(losses_on(network, others).sum())

    def _points(self, free: Network, rows: Rows, rng: np.random.Generator) -> Rows:
        """The rows and then new points, which fill a design's box and stay near a table's rows.

        Some lie outside the box, or a steep step could hide just past its edge.
        """
        x, weight = rows.x.cpu().double(), rows.weight.mean(0).cpu().double()
        is_local = len(x) > FEW_ROWS
        new, first = mixed_points(x, self.columns, self.categories, _NEW_POINTS, is_local, rng)
        # In a design, a weight is more likely a run's precision than the importance of its place.
        x, weight = torch.cat([x, new]), torch.cat([weight, weight[first]]) ** is_local
        y = torch.cat([free(part) for part in x.to(free.any_weight).split(free.chunk_rows)])
        return Rows(x, y.cpu().double(), weight[None]).normalized()

    def _member(
        self, points: Rows, others: Rows, loss: float, budget: WorkBudget, rng: np.random.Generator
    ) -> Network:
        """Fitted to the `points`, as it was at the step that best matched the `others`."""
        shape = replace(self.shape, n_members=1)
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        network = Network(shape, generator=generator, dtype=torch.float64)
        assert network.monotone is not None
        network.monotone.place_steps(points.x, generator)
        optimizer, best, least = LevenbergMarquardt(network, rng), network, math.inf
        optimizer.start(points, Penalty(prior=_PRIOR_SHARE * loss))
        while True:
            before = optimizer.objective
            for _ in range(_ROUND):
                optimizer.step()
                budget.spend(step_cost(shape, len(points), optimizer.counts))
                if (difference := float(losses_on(network, others).sum())) < least:
                    best, least = copy.deepcopy(network), difference
            gain = before - optimizer.objective
            if not gain > _LEAST_GAIN * (before + loss) or budget.left <= 0:
                return best
