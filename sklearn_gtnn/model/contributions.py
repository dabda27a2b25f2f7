"""Interventional Shapley values of the user's columns, from the prediction module alone.

A walk starts at a background row, and takes over the explained row's cells one at a time. Each
column is credited with the change of the prediction at its step, so the credits always sum to the
difference between the two rows. Its Shapley value is its mean credit over all orders and rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import comb

from sklearn_gtnn.model.background import Background
from sklearn_gtnn.model.fitted import Model

# All subsets of the columns are tried if they are this few, or take this few predictions in all.
_FEW_COLUMNS, _FEW_PREDICTIONS = 4, 4096
# Orders are sampled until their noise is about this share of the values' spread.
_TOLERANCE, _MOST_ROUNDS = 0.03, 16
_TRIAL_WALKS = 200
# On a CPU, so many rows stay in the cache, and take half the time each that thousands do.
_CACHED_ROWS = 384
_CHUNK_CELLS = 2**21


@torch.inference_mode()
def contributions(model: Model, table: Any, background: Background) -> np.ndarray:
    """(rows, outputs, columns + 1), with the base value last."""
    explainer = _Explainer(model, background)
    explain, base = explainer.method(), background.shares @ explainer.starts
    values = np.zeros((table.shape[0], len(base), table.shape[1] + 1))
    values[..., -1] = base
    # One row at a time, so that not even its rounding depends on the rest of the batch.
    rows = (row for block in model.preprocessor.cells(table) for row in block.numpy())
    for own, row in zip(values, rows if len(explainer.players) else (), strict=False):
        own[:, explainer.players] = explain(row).T
    return values


class _Explainer:
    """The `players` are the columns that the model uses. Values are (players, outputs)."""

    def __init__(self, model: Model, background: Background) -> None:
        self.module, self.cells, self.shares = model.module, background.cells, background.shares
        self.players = np.flatnonzero(np.array(model.preprocessor.feature_types()) != "ignored")
        most = _CACHED_ROWS if model.network.any_weight.is_cpu else model.module.chunk_rows
        width = max(self.cells.shape[1], len(model.preprocessor.sources))
        self.chunk_rows = max(1, min(most, _CHUNK_CELLS // width))
        self.starts = self._predict(len(self.cells), lambda part: self.cells[part].copy())

    def method(self) -> Callable[[np.ndarray], np.ndarray]:
        """From a row's cells to its values. It depends only on the model and the background."""
        n_rows, n_players = len(self.cells), len(self.players)
        if n_players <= _FEW_COLUMNS or n_rows * 2**n_players <= _FEW_PREDICTIONS:
            return self._by_subsets
        rng = np.random.default_rng(0)
        n_rounds = self._rounds_needed(rng)
        if 2**n_players <= 2 * n_players * n_rounds:
            return self._by_subsets
        return partial(self._by_walks, [self._orders(rng, n_rows) for _ in range(n_rounds)])

    def _by_subsets(self, row: np.ndarray) -> np.ndarray:
        n_players = len(self.players)
        bits, subsets = 2 ** np.arange(n_players), np.arange(2**n_players)
        members = subsets[:, None] & bits > 0
        # A subset's prediction depends only on those of its cells in which the two rows differ.
        changed = subsets & (self._differ(row, self.cells) @ bits)[:, None]
        origins, tried = np.nonzero((changed == subsets) & (subsets > 0))
        outputs = np.zeros((*changed.shape, self.starts.shape[1]))
        outputs[:, 0] = self.starts
        outputs[origins, tried] = self._predict(
            len(tried), lambda part: self._mixed(row, origins[part], members[tried[part]])
        )
        outputs = np.take_along_axis(outputs, changed[..., None], 1)
        worths = (self.shares[:, None, None] * outputs).sum(0)
        chances = 1 / (n_players * comb(n_players - 1, np.maximum(members.sum(1) - 1, 0)))
        return np.stack([chances @ (worths - worths[subsets & ~bit]) for bit in bits])

    def _by_walks(self, rounds: list[np.ndarray], row: np.ndarray) -> np.ndarray:
        origins = np.arange(len(self.cells))
        credits = (self._credits(row[None], origins, orders) for orders in rounds)
        return np.mean([np.tensordot(self.shares, each, 1) for each in credits], axis=0)

    def _credits(self, ends: np.ndarray, origins: np.ndarray, orders: np.ndarray) -> np.ndarray:
        """(walks, players, outputs), from background rows to `ends`: one row, or one for each.

        `orders` (walks, players) holds each player's step. It is walked forwards and backwards,
        whose mean is exact for interactions of two columns.
        """
        known = self.starts[origins], self._predict(len(ends), lambda part: ends[part].copy())
        ends = np.broadcast_to(ends, (len(origins), ends.shape[1]))
        differ = self._differ(ends, self.cells[origins])
        forwards, backwards = (
            self._walked(ends, origins, steps, differ, known)
            for steps in (orders, len(self.players) - 1 - orders)
        )
        return (forwards + backwards) / 2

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
        outputs = np.zeros((len(steps), steps.shape[1] + 1, self.starts.shape[1]))
        outputs[:, 0], outputs[np.arange(len(steps)), n_moves] = known

        def cells(part: slice) -> np.ndarray:
            own = walks[part]
            return self._mixed(ends[own], origins[own], steps[own] <= at[part, None])

        outputs[walks, counts[walks, at]] = self._predict(len(walks), cells)
        places = np.take_along_axis(counts, steps, 1) - 1
        changes = np.take_along_axis(np.diff(outputs, axis=1), places[..., None], 1)
        return np.where(differ[..., None], changes, 0)

    def _rounds_needed(self, rng: np.random.Generator) -> int:
        """From a trial in which background rows explain each other.

        Two orders of one walk differ only by interactions of three or more columns, which are the
        noise. Two walks from different rows to one end share only that end's values.
        """
        size = min(len(self.cells), _TRIAL_WALKS)
        ends, origins, others = rng.choice(len(self.cells), (3, size), p=self.shares)
        credits = np.stack(
            [
                self._credits(self.cells[ends], starts, self._orders(rng, size))
                for starts in (origins, origins, others)
            ]
        )
        first, again, other = credits / (np.abs(credits).max() or 1)
        noise = ((first - again) ** 2 / 2).mean((0, 1)) * (self.shares @ self.shares)
        allowed = _TOLERANCE**2 * ((first + again) / 2 * other).mean((0, 1))
        # For each count of rounds, whether it is too few for any output.
        too_few = (noise > np.arange(1, _MOST_ROUNDS)[:, None] * allowed).any(1)
        return 1 + int(too_few.sum())

    def _orders(self, rng: np.random.Generator, n_walks: int) -> np.ndarray:
        return rng.random((n_walks, len(self.players))).argsort(1)

    def _differ(self, ends: np.ndarray, cells: np.ndarray) -> np.ndarray:
        ends, cells = ends[..., self.players], cells[:, self.players]
        return (ends != cells) & ~(np.isnan(ends) & np.isnan(cells))

    def _mixed(self, ends: np.ndarray, origins: np.ndarray, is_taken: np.ndarray) -> np.ndarray:
        """Background rows, with the cells of `ends` for the players that are taken over."""
        mask = np.zeros((len(origins), self.cells.shape[1]), dtype=bool)
        mask[:, self.players] = is_taken
        return np.where(mask, ends, self.cells[origins])

    def _predict(self, n_rows: int, cells: Callable[[slice], np.ndarray]) -> np.ndarray:
        """The `cells` are made a chunk at a time, so that all never exist at once."""
        outputs = np.empty((n_rows, self.module.network.architecture.n_outputs))
        for start in range(0, n_rows, self.chunk_rows):
            part = slice(start, start + self.chunk_rows)
            outputs[part] = self.module.predictions(torch.from_numpy(cells(part))).numpy()
        return outputs
