"""Interventional Shapley values of the user's columns, from the prediction module alone.

A walk starts at a background row, and takes over the explained row's cells one at a time. Each
column is credited with the change of the prediction at its step, so the credits always sum to the
difference between the two rows. Its Shapley value is its mean credit over all orders and rows.

The sum holds whatever is predicted between a walk's ends, so those steps take shortcuts.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy.special import comb
from torch import Tensor

from sklearn_gtnn.model.background import Background
from sklearn_gtnn.model.evaluation import ChunkedNetwork
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.tree_search import quickest_search
from sklearn_gtnn.nn.neighbors import Search

#: Makes a block of rows when it is needed, so that all never exist at once.
Cells = Callable[[slice], np.ndarray]

# All subsets of the columns are tried if they are this few, or take this few predictions in all.
_FEW_COLUMNS, _FEW_PREDICTIONS = 4, 4096
# Orders are sampled until their noise is about this share of the values' spread.
_TOLERANCE, _MOST_ROUNDS = 0.03, 16
_TRIAL_WALKS = 192
# The rounds' orders are chosen among so many, by how they place at most so many of the players.
_CANDIDATE_ORDERS, _MOST_BALANCED = 256, 32
# At most so many walks form a team, which passes the players' roles around.
_LARGEST_TEAM = 16
# float32 must match the background's predictions to this share of their deviation.
_ROUNDING = 3e-3
# Rows are mixed, encoded and scaled about so many cells at a time.
_BLOCK_CELLS = 2**17


@torch.inference_mode()
def contributions(model: Model, table: Any, background: Background) -> np.ndarray:
    """(rows, outputs, columns + 1), with the base value last."""
    # Once glibc has freed a block this large, it keeps smaller ones for the next chunk. Until then
    # it hands them back to the system, and faulting them in again may take a third of the time.
    torch.empty(2**24, dtype=torch.uint8)
    explainer = _Explainer(model, background)
    explain, base = explainer.method(), background.shares @ explainer.starts
    values = np.zeros((table.shape[0], len(base), table.shape[1] + 1))
    values[..., -1] = base
    # One row at a time, so that not even its rounding depends on the rest of the batch.
    rows = (row for block in model.preprocessor.cells(table) for row in block.numpy())
    for own, row in zip(values, rows if len(explainer.players) else (), strict=False):
        own[:, explainer.players] = explain(row).T
    return values


class _QuickNetwork(ChunkedNetwork):
    """Nearly the same numbers, for many more rows a second."""

    dtype = torch.float32

    @cached_property
    def chunk_rows(self) -> int:
        return self.network.chunk_rows // 2  # which stays in a CPU's cache

    @cached_property
    def search(self) -> Search | None:
        neighbors = self.network.neighbors
        return quickest_search(neighbors.points) if neighbors and neighbors.points.is_cpu else None

    def run_network(self, z: Tensor) -> Tensor:
        rounded = z.to(self.dtype) if z.is_cpu else z
        return self.network(rounded, self.search).to(z.dtype)


class _Explainer:
    """The `players` are the columns that the model uses. Values are (players, outputs)."""

    def __init__(self, model: Model, background: Background) -> None:
        self.module, self.cells, self.shares = model.module, background.cells, background.shares
        self.players = np.flatnonzero(np.array(model.preprocessor.feature_types()) != "ignored")
        width = max(self.cells.shape[1], len(model.preprocessor.sources))
        self.quick = model.build(_QuickNetwork)
        self.block_rows = max(1, _BLOCK_CELLS // width)
        self.team_size = min(len(self.players), len(self.cells), _LARGEST_TEAM)
        self.n_outputs = model.network.architecture.n_outputs
        self.starts = self._exact(self.cells)
        # Large weights that cancel, as those of random features may, need every digit.
        errors = self._between(len(self.cells), lambda part: self.cells[part].copy()) - self.starts
        if (np.abs(errors) > _ROUNDING * self.starts.std(0)).any():
            self.quick.dtype = torch.float64

    def method(self) -> Callable[[np.ndarray], np.ndarray]:
        """From a row's cells to its values. It depends only on the model and the background."""
        n_rows, n_players = len(self.cells), len(self.players)
        if n_players <= _FEW_COLUMNS or n_rows * 2**n_players <= _FEW_PREDICTIONS:
            return self._by_subsets
        rng = np.random.default_rng(0)
        n_rounds = self._rounds_needed(rng)
        if 2**n_players <= 2 * n_players * n_rounds:
            return self._by_subsets
        return partial(self._by_walks, self._orders(rng, n_rounds, n_rows))

    def _by_subsets(self, row: np.ndarray) -> np.ndarray:
        n_players = len(self.players)
        bits, subsets = 2 ** np.arange(n_players), np.arange(2**n_players)
        members = subsets[:, None] & bits > 0
        # A subset's prediction depends only on those of its cells in which the two rows differ.
        changed = subsets & (self._differ(row, self.cells) @ bits)[:, None]
        whole = changed[:, -1]
        origins, tried = np.nonzero(
            (changed == subsets) & (subsets > 0) & (subsets < whole[:, None])
        )
        outputs = np.zeros((*changed.shape, self.n_outputs))
        outputs[np.arange(len(whole)), whole] = self._exact(row[None])
        outputs[:, 0] = self.starts
        outputs[origins, tried] = self._between(
            len(tried), lambda part: self._mixed(row, origins[part], members[tried[part]])
        )
        outputs = np.take_along_axis(outputs, changed[..., None], 1)
        worths = (self.shares[:, None, None] * outputs).sum(0)
        chances = 1 / (n_players * comb(n_players - 1, np.maximum(members.sum(1) - 1, 0)))
        return np.stack([chances @ (worths - worths[subsets & ~bit]) for bit in bits])

    def _by_walks(self, rounds: np.ndarray, row: np.ndarray) -> np.ndarray:
        credits = self._credits(row[None], np.arange(len(self.cells)), rounds)
        return np.tensordot(self.shares, credits, 1)

    def _credits(self, ends: np.ndarray, origins: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        """(walks, players, outputs), from background rows to `ends`: one row, or one for each.

        It is the mean over `rounds` (any, walks, players), which hold each player's step. An order
        is walked forwards and backwards, whose mean is exact for interactions of two columns.
        """
        n_players, lasts = len(self.players), self._exact(ends)
        # The second half of the walks goes backwards.
        ends, lasts, origins = (
            np.concatenate([np.broadcast_to(each, (len(origins), *each.shape[1:]))] * 2)
            for each in (ends, lasts, origins)
        )
        known, differ = (self.starts[origins], lasts), self._differ(ends, self.cells[origins])
        total = np.zeros((*differ.shape, self.n_outputs))
        for orders in rounds:
            steps = np.vstack([orders, n_players - 1 - orders])
            total += self._walked(ends, origins, steps, differ, known)
        return np.mean(np.split(total, 2), axis=0) / len(rounds)

    def _walked(
        self,
        ends: np.ndarray,
        origins: np.ndarray,
        steps: np.ndarray,
        differ: np.ndarray,
        known: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        # Only the steps that change a cell count, and the last of them reaches the known end.
        moves = np.take_along_axis(differ, steps.argsort(1), 1)
        counts, n_moves = moves.cumsum(1), moves.sum(1)
        walks, at = np.nonzero(moves & (counts < n_moves[:, None]))
        outputs = np.zeros((len(steps), steps.shape[1] + 1, self.n_outputs))
        outputs[:, 0], outputs[np.arange(len(steps)), n_moves] = known

        def cells(part: slice) -> np.ndarray:
            own = walks[part]
            return self._mixed(ends[own], origins[own], steps[own] <= at[part, None])

        outputs[walks, counts[walks, at]] = self._between(len(walks), cells)
        places = np.take_along_axis(counts, steps, 1) - 1
        changes = np.take_along_axis(np.diff(outputs, axis=1), places[..., None], 1)
        return np.where(differ[..., None], changes, 0)

    def _rounds_needed(self, rng: np.random.Generator) -> int:
        """From a trial in which background rows explain each other.

        Two walks from different rows to one end share only that end's values. Two draws of the
        orders for the same walks differ only by the noise, which partly cancels within a team.
        """
        n_teams = -(-min(_TRIAL_WALKS, 2 * len(self.cells)) // self.team_size)
        size = n_teams * self.team_size
        ends, origins, others = rng.choice(len(self.cells), (3, size), p=self.shares)

        def credits(ends: np.ndarray, origins: np.ndarray, n_rounds: int) -> np.ndarray:
            return self._credits(self.cells[ends], origins, self._orders(rng, n_rounds, size))

        first, other = credits(ends, origins, 1), credits(ends, others, 1)
        unit = np.abs(first).max() or 1
        allowed = _TOLERANCE**2 * (first / unit * (other / unit)).mean((0, 1))
        ends, n_rounds = ends[:n_teams].repeat(self.team_size), 1
        while n_rounds < _MOST_ROUNDS:
            gaps = (credits(ends, origins, n_rounds) - credits(ends, origins, n_rounds)) / unit
            gaps = gaps.reshape(n_teams, self.team_size, *gaps.shape[1:]).sum(1)
            noise = (gaps**2).mean((0, 1)) / (2 * self.team_size) * (self.shares @ self.shares)
            # At best the variance falls as the square of the rounds, so fewer aren't worth a trial.
            counts = np.arange(n_rounds, _MOST_ROUNDS)[:, None]
            too_few = (noise * (n_rounds / counts) ** 2 > allowed).any(1)
            if not too_few.any():
                break
            n_rounds += int(too_few.sum())
        return n_rounds

    def _orders(self, rng: np.random.Generator, n_rounds: int, n_walks: int) -> np.ndarray:
        """(rounds, walks, players). Each is as likely as any other, but together they are even.

        All walks have the same balanced orders, with the players in other roles. A team of
        consecutive walks passes the roles around, so that each player is as often first or last.
        """
        n_players = len(self.players)
        teams, turns = np.divmod(np.arange(n_walks), self.team_size)
        roles = rng.random((teams[-1] + 1, n_players)).argsort(1)[teams]
        roles = (roles + turns[:, None] * n_players // self.team_size) % n_players
        return _balanced_orders(rng, n_rounds, n_players)[:, roles]

    def _differ(self, ends: np.ndarray, cells: np.ndarray) -> np.ndarray:
        ends, cells = ends[..., self.players], cells[:, self.players]
        return (ends != cells) & ~(np.isnan(ends) & np.isnan(cells))

    def _mixed(self, ends: np.ndarray, origins: np.ndarray, is_taken: np.ndarray) -> np.ndarray:
        """Background rows, with the cells of `ends` for the players that are taken over."""
        mask = np.zeros((len(origins), self.cells.shape[1]), dtype=bool)
        mask[:, self.players] = is_taken
        return np.where(mask, ends, self.cells[origins])

    def _exact(self, cells: np.ndarray) -> np.ndarray:
        return self._predict(self.module, len(cells), lambda part: cells[part].copy())

    def _between(self, n_rows: int, cells: Cells) -> np.ndarray:
        outputs = self._predict(self.quick, n_rows, cells)
        # Far outside the training rows, float32 may overflow.
        return outputs if np.isfinite(outputs).all() else self._predict(self.module, n_rows, cells)

    def _predict(self, module: ChunkedNetwork, n_rows: int, cells: Cells) -> np.ndarray:
        outputs = np.empty((n_rows, self.n_outputs))
        for start in range(0, n_rows, self.block_rows):
            part = slice(start, start + self.block_rows)
            outputs[part] = module.predictions(torch.from_numpy(cells(part))).numpy()
        return outputs


def _balanced_orders(rng: np.random.Generator, n_orders: int, n_players: int) -> np.ndarray:
    """(orders, players), in which each of three players is about as often between the other two.

    That alone decides how an order and its reverse split an interaction of the three.
    """
    orders = rng.random((_CANDIDATE_ORDERS if n_orders > 1 else 1, n_players)).argsort(1)
    steps, likeness = orders[:, :_MOST_BALANCED], np.zeros((len(orders), len(orders)))
    for own in steps.T:
        sides = np.sign(steps - own[:, None]).astype(float)
        likeness += (sides @ sides.T) ** 2
    picks = np.arange(n_orders)
    for place in [*range(n_orders)] * 3:  # each is chosen again, to be unlike the others
        picks[place] = likeness[np.delete(picks, place)].sum(0).argmin()
    return orders[picks]
