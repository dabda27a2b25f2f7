"""The few rows that stand for all training rows when a prediction is explained.

A mean over n random rows is off by 1 / √n of the spread, which is 10% for 100. So the rows are
chosen by kernel herding: each is the one that brings their moments closest to those of all rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.repeats import hashes

# The time to explain a row goes with the number of cells, and so does the file's size.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 1200, 80, 200
#: No model holds more rows in one `Background`. Those that wait in a stream are the most.
MOST_HELD = 2 * _MOST_ROWS
# The numbers share about this many bits, but each keeps at least the fewest.
_BITS, _FEWEST_BITS = 9600, 8
_MOST_CANDIDATES = 1024
# The moments are those of a line and of a few cosines in each input, and of their products.
_N_COSINES, _LINE, _MOST_TERMS = 6, 0.7, 256
# The predictions count like a column with this share of the importance. They settle the base value.
_PREDICTION_SHARE = 0.3
# Importances are rough, so they are evened out by this power.
_EVENING = 0.75
_SHARE_GRID = 2**15


@dataclass(frozen=True)
class Background:
    #: (rows, columns), as the schema reads them.
    cells: np.ndarray
    #: (rows,), with a sum of 1.
    shares: np.ndarray
    #: The logarithm of the total weight that the rows stand for, in the user's unit.
    log_weight: float = 0.0

    @classmethod
    def of(cls, cells: np.ndarray, weight: np.ndarray) -> "Background":
        relative = weight / weight.max()
        total = relative.sum()
        return cls(cells, relative / total, float(np.log(weight.max()) + np.log(total)))

    def __len__(self) -> int:
        return len(self.cells)

    def joined(self, other: "Background") -> "Background":
        total = float(np.logaddexp(self.log_weight, other.log_weight))
        shares = [part.shares * np.exp(part.log_weight - total) for part in (self, other)]
        return Background(np.vstack([self.cells, other.cells]), np.concatenate(shares), total)

    def distinct(self) -> "Background":
        """With copies merged, and in an order that doesn't depend on the one that they came in."""
        _, firsts, places = np.unique(hashes(self.cells), return_index=True, return_inverse=True)
        return replace(self, cells=self.cells[firsts], shares=np.bincount(places, self.shares))


def size_for(preprocessor: Preprocessor) -> int:
    n_columns = len(np.unique(preprocessor.encoder.sources))
    return int(np.clip(_CELLS // n_columns, _FEWEST_ROWS, _MOST_ROWS))


def drawn(weight: np.ndarray, size: int, start: float = 0.5) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample by weight: the indices of at most `size` rows, and their new shares."""
    weight = weight / weight.max()
    if len(weight) <= size:
        return np.arange(len(weight)), weight / weight.sum()
    mass = weight.cumsum()
    picks = np.searchsorted(mass, (np.arange(size) + start) / size * mass[-1])
    index, counts = np.unique(picks, return_counts=True)
    return index, counts / size


def summarized(
    rows: Background, predictions: np.ndarray, preprocessor: Preprocessor, importances: np.ndarray
) -> Background:
    """At most `size_for` of the rows. `predictions` are (rows, outputs)."""
    size = size_for(preprocessor)
    if len(distinct := rows.distinct()) <= size:
        return distinct
    order = np.lexsort([*predictions.T, hashes(rows.cells)])
    cells, shares = rows.cells[order], rows.shares[order]
    terms = _terms(cells, shares, predictions[order], preprocessor, importances)
    picks = _herded(terms, shares, size)
    own = _calibrated(predictions[order][picks], shares @ predictions[order])
    return replace(rows, cells=cells[picks], shares=own).distinct()


def _calibrated(predictions: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The most even shares under which the predictions (rows, outputs) have this mean.

    Equal shares miss the mean of a long tail, in which one row more or less makes a difference.
    """
    size, unit = len(predictions), np.abs(predictions).max(0).clip(1e-300)
    own = (predictions / unit).mean(0)
    # Directions in which the outputs hardly vary would ask for wild shares.
    changes = np.linalg.lstsq((predictions / unit - own).T, mean / unit - own, rcond=0.1)[0]
    shares = (1 / size + changes).clip(0.1 / size, 10 / size)
    # On a grid, so that they compress well and still sum to exactly 1.
    edges = np.round(_SHARE_GRID * shares.cumsum() / shares.sum())
    return np.diff(edges, prepend=0) / _SHARE_GRID


def rounded(rows: Background, preprocessor: Preprocessor) -> Background:
    """With few enough digits that the numbers compress well. Levels and dates stay exact.

    A number moves by a tiny part of its column's usual range or, near 0, of its own size, since
    the model may see its logarithm.
    """
    columns = np.array(preprocessor.encoder.schema.columns("number"), dtype=int)
    ordered = np.sort(rows.cells[:, columns], axis=0)
    is_fine = (ordered[1:] > ordered[:-1]).sum(0) > len(rows) // 4  # few values compress anyway
    columns, ordered = columns[is_fine], ordered[:, is_fine]
    if not len(columns) or (bits := max(_BITS // ordered.size, _FEWEST_BITS)) > 50:
        return rows
    n_known = (~np.isnan(ordered)).sum(0)
    low, high = np.take_along_axis(ordered, np.stack([n_known // 10, n_known * 9 // 10]), 0)
    cells, values = rows.cells.copy(), rows.cells[:, columns]
    exponents = np.frexp(np.fmin(high - low, np.abs(values)))[1]
    # No number has digits below its 53rd, and scaling to reach them could overflow.
    shifts = np.minimum(bits - exponents, 53 - np.frexp(values)[1])
    cells[:, columns] = np.ldexp(np.ldexp(values, shifts).round(), -shifts)
    return replace(rows, cells=cells)


def _terms(
    cells: np.ndarray,
    shares: np.ndarray,
    predictions: np.ndarray,
    preprocessor: Preprocessor,
    importances: np.ndarray,
) -> np.ndarray:
    """(rows, terms): centred functions of single inputs, as large as their columns matter."""
    sources = preprocessor.sources
    z = preprocessor.inputs(torch.from_numpy(preprocessor.encoder.transform(cells))).numpy()
    values = np.c_[z, predictions / (np.abs(predictions).max() or 1)]
    values -= shares @ values
    variances = shares @ values**2 + 1e-300
    # The inputs of one column, and the outputs, divide its share by their variances.
    owners = np.r_[sources, np.full(predictions.shape[1], len(importances))]
    evened = importances**_EVENING if importances.any() else np.ones(len(importances))
    by_owner = np.r_[evened / evened.sum(), _PREDICTION_SHARE]
    sizes = np.sqrt(by_owner[owners] * variances / np.bincount(owners, variances)[owners])
    amplitudes = np.outer(sizes, np.r_[_LINE, 1 / np.arange(1, _N_COSINES + 1)])
    largest = np.argsort(-amplitudes, axis=None, stable=True)[:_MOST_TERMS]
    inputs, frequencies = np.unravel_index(largest, amplitudes.shape)
    standard = (values / np.sqrt(variances)).clip(-1e3, 1e3).astype(np.float32)
    angles = np.float32(np.pi / 2) * (1 + np.tanh(0.8 * standard))  # about even, from 0 to π
    terms = np.cos(angles[:, inputs] * frequencies.astype(np.float32))
    terms[:, frequencies == 0] = standard[:, inputs[frequencies == 0]]
    terms -= shares.astype(np.float32) @ terms
    terms *= amplitudes[inputs, frequencies].astype(np.float32)
    return terms / np.float32(np.sqrt(shares @ (terms * terms).sum(1)) or 1)


def _herded(terms: np.ndarray, shares: np.ndarray, size: int) -> np.ndarray:
    """The indices of rows, perhaps repeated, whose first and second moments match those of all.

    That is the kernel k(a, b) = a·b + (a·b)², whose square stands for interactions.
    """
    candidates = drawn(shares, _MOST_CANDIDATES)[0]
    own, covariance = terms[candidates], (terms.T * shares.astype(np.float32)) @ terms
    kernel = own @ own.T
    kernel *= 1 + kernel
    means, halves = ((own @ covariance) * own).sum(1), kernel.diagonal() / 2
    picks, total = np.zeros(size, int), np.zeros(len(own), np.float32)
    for place in range(size):
        picks[place] = (total + halves - (place + 1) * means).argmin()
        total += kernel[picks[place]]
    total += halves - size * means
    for place in range(size):  # each is chosen again, now that the others are known
        total -= kernel[picks[place]]
        picks[place] = total.argmin()
        total += kernel[picks[place]]
    return candidates[picks]
