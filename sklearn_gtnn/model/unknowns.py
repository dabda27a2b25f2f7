"""The effect of an unknown cell: an unseen level, or a gap in a column that had none.

The network gets a typical value in the cell's place. Each column in turn is hidden on training
rows. The mean change of the prediction is added back when a cell is unknown, and the variance of
the change widens the interval. That variance is also the column's importance.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.pooling import systematic
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples

_FEWEST_ROWS, _MOST_ROWS = 16, 256
# On a wide table, only the columns that matter most are hidden, within this many multiplications.
_MOST_WORK, _HIDDEN_COLUMNS = 2e9, (4, 100)


@dataclass(frozen=True)
class Unknowns:
    """In the network's units."""

    #: (columns, outputs). Both are 0 for a column whose unknown cells were trained on.
    shifts: np.ndarray
    deviations: np.ndarray
    #: (columns,): every column's variance, summed over the outputs. None in a model of format 1.
    importances: np.ndarray | None

    def variance(self, is_unknown: np.ndarray) -> np.ndarray:
        """(rows, columns) → (rows, outputs).

        Deviations add, as columns may be correlated, up to the deviation with all columns unknown.
        """
        most = np.maximum(self.deviations.max(0), np.hypot.reduce(self.deviations))
        return np.minimum(is_unknown @ self.deviations, most) ** 2

    def blended(self, new: "Unknowns", share: float) -> "Unknowns":
        assert new.importances is not None
        importances = new.importances if self.importances is None else self.importances
        return Unknowns(
            (1 - share) * self.shifts + share * new.shifts,
            np.sqrt((1 - share) * self.deviations**2 + share * new.deviations**2),
            (1 - share) * importances + share * new.importances,
        )


@torch.no_grad()
def measure_unknowns(
    network: Network, preprocessor: Preprocessor, samples: Samples, most_passes: int
) -> Unknowns:
    """At a cost of about `most_passes` over the rows, or less."""
    sources, n_params = preprocessor.sources, network.architecture.n_params
    shifts, deviations = np.zeros(
        (2, len(kinds := preprocessor.feature_types()), samples.y.shape[1])
    )
    if not (columns := [column for column, kind in enumerate(kinds) if kind != "ignored"]):
        return Unknowns(shifts, deviations, np.zeros(len(kinds)))
    size = int(np.clip(min(most_passes / len(columns), 1) * len(samples), _FEWEST_ROWS, _MOST_ROWS))
    like, some = network.any_weight, samples.take(systematic(samples.y[:, 0], samples.weight, size))
    rows = preprocessor.rows(some, 1, like.dtype, str(like.device))
    blank = preprocessor.unknown_row().to(like)
    n_hidden = int(np.clip(_MOST_WORK / (max(size, 100) * max(n_params, 1)), *_HIDDEN_COLUMNS))
    if len(columns) > n_hidden:
        slight = _first_order_deviations(network, rows.x, blank, sources)
        deviations[columns] = slight[columns, None]
        columns = sorted(columns, key=lambda column: -slight[column])[:n_hidden]
    whole = rows.outputs_of(network).mean(0)
    for column in columns:
        hidden, features = rows.x.clone(), np.flatnonzero(sources == column).tolist()
        hidden[:, features] = blank[features]
        without = replace(rows, x=hidden).outputs_of(network).mean(0)
        change = (whole - without).nan_to_num(0, 0, 0).cpu().double().numpy()
        shifts[column], deviations[column] = change.mean(0), change.std(0)
    is_new = np.isin(range(len(kinds)), preprocessor.columns_never_unknown())[:, None]
    return Unknowns(shifts * is_new, deviations * is_new, (deviations**2).sum(1))


@torch.enable_grad()
def _first_order_deviations(
    network: Network, x: Tensor, blank: Tensor, sources: np.ndarray
) -> np.ndarray:
    """For each column, a linear estimate of the std that hiding it gives the outputs' mean."""
    x = x[:: max(1, len(x) // (2 * _FEWEST_ROWS))].clone().requires_grad_()
    (slopes,) = torch.autograd.grad(network(x).mean(1).sum(), x)
    variances = (slopes * (x.detach() - blank)).nan_to_num(0, 0, 0).square().mean(0).cpu().numpy()
    return np.sqrt(np.bincount(sources, variances))
