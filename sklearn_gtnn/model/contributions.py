"""Interventional Shapley values of the user's columns, from the prediction module alone.

A walk starts at a background row, and takes over the explained row's cells one at a time. Each
column is credited with the change of the prediction at its step, so the credits always sum to the
difference between the two rows. Its Shapley value is its mean credit over all orders and rows.

The sum holds whatever is predicted between a walk's ends, so those steps take shortcuts.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import comb
from torch import Tensor

from sklearn_gtnn.model.evaluation import ChunkedNetwork, search_of
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.summary import Summary

#: Makes a block of rows when it is needed, so that all never exist at once.
Cells = Callable[[slice], np.ndarray]

# All subsets of the columns are tried if they are this few, or take this few predictions in all.
_FEW_COLUMNS, _FEW_PREDICTIONS = 4, 4096
# Orders are sampled until their noise is about this share of the values' spread.
_TOLERANCE, _MOST_ROUNDS = 0.03, 16
_TRIAL_WALKS = 192
# float32 must match the background's predictions to this share of their deviation.
_ROUNDING = 3e-3
# Rows are mixed, encoded and scaled about so many cells at a time.
_BLOCK_CELLS = 2**17


@torch.inference_mode()
def contributions(model: Model, table: Any, given: Any = None) -> np.ndarray:
    """(rows, outputs, columns + 1), with the base value last. `given` is a user's background."""
    background = model.summary
    if given is not None:
        cells = torch.cat(list(model.preprocessor.cells(given))).numpy()
        background = Summary(cells, np.full(len(cells), 1 / len(cells))).distinct()
    if background is None:
        raise ValueError(
            "This model was saved by a release that kept no background for predict_contributions. "
            "Pass some of its training rows as background=, or fit it again."
        )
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

    def run_network(self, z: Tensor) -> Tensor:
        rounded = z.to(self.dtype) if z.is_cpu else z
        return self.network(rounded, search_of(self.network)).to(z.dtype)


class _Explainer:
    """The `players` are the columns that the model uses. Values are (players, outputs)."""

    def __init__(self, model: Model, background: Summary) -> None:
        self.module, self.cells, self.shares = model.module, background.cells, background.shares
        self.players = np.flatnonzero(np.array(model.preprocessor.feature_types()) != "ignored")
        width = max(self.cells.shape[1], len(model.preprocessor.sources))
        self.quick = model.build(_QuickNetwork)
        self.block_rows = max(1, _BLOCK_CELLS // width)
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
        orders for the same walk differ only by the noise, whose variance falls as 1 / rounds.
        """
        size = min(_TRIAL_WALKS, 2 * len(self.cells))
        ends, origins, others = rng.choice(len(self.cells), (3, size), p=self.shares)
        first, second, other = (
            self._credits(self.cells[ends], each, self._orders(rng, 1, size))
            for each in (origins, origins, others)
        )
        unit = np.abs(first).max() or 1
        allowed = _TOLERANCE**2 * (first / unit * (other / unit)).mean((0, 1))
        noise = (((first - second) / unit) ** 2).mean((0, 1)) / 2 * (self.shares @ self.shares)
        return 1 + int((noise > np.arange(1, _MOST_ROUNDS)[:, None] * allowed).any(1).sum())

    def _orders(self, rng: np.random.Generator, n_rounds: int, n_walks: int) -> np.ndarray:
        """(rounds, walks, players), at random."""
        return rng.random((n_rounds, n_walks, len(self.players))).argsort(2)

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
