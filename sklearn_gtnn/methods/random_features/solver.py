"""Random features as a solver. A step is one start of the scales, or one wider layer."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from sklearn_gtnn.methods.random_features.average import Fit
from sklearn_gtnn.methods.random_features.derivative_check import contradiction
from sklearn_gtnn.methods.random_features.fitting import SCALE_ROWS, Task
from sklearn_gtnn.methods.random_features.search import FeatureSearch
from sklearn_gtnn.methods.random_features.sizes import bent_shape
from sklearn_gtnn.methods.search import NetworkSearch, Steps
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.rows import Rows

# Below this leave-one-out loss, derivatives and values plainly agree.
_CONSISTENT_LOSS = 1e-6
# The first step counts as at least this share of the work, because the second may cost far more. So
# does each of several short starts, so that a comparison ends after a few.
_STEP_SHARE = 1 / 32
# A scale counts as this share of a free parameter, since its prior holds it back.
_SCALE_FREEDOM = 0.25


class RandomFeatures(NetworkSearch):
    #: The best so far, and the same before it was narrowed to the budget.
    fit: Fit
    wide: Any = None
    _given: Any = None
    #: If the one target is a logarithm, that logarithm's unit.
    log_unit = 0.0

    def narrow(self, wide: Fit) -> None:
        """Before the first step: only narrow this fit of the same rows, in place of searching."""
        self._given = wide

    def steps(self) -> Steps:
        shape = bent_shape(self.options)
        seed = self.earlier.get("seed") or int(self.rng.integers(1, 2**32))
        task = Task(shape, self.rows, self.budget, seed, self.log_unit)
        self._search = search = FeatureSearch(task, self.options)
        earlier = list(map(np.array, self.earlier.get("scales", ())))
        # A tight budget can leave no room for the given layer's bends, or for its rank.
        is_narrowed = self._given and replace(self._given.task.shape, widths=shape.widths) == shape
        for fit in [self._given] if is_narrowed else search.fits(earlier):
            is_new, self.wide = fit is not self.wide, fit
            yield self._adopt(search.narrowed(fit, tunes=False)) if is_new else None
        network = None if self.fit is fit else self._adopt(search.narrowed(fit, tunes=True))
        return network, "max_time" if self.clock.left < self.clock.elapsed else "converged"

    def progress(self, n_epochs: int) -> float:
        n_starts = n_epochs / max(self.options.effort, 1) if len(self.rows) <= SCALE_ROWS else 1
        return max(super().progress(n_epochs), max(n_starts, 1) * _STEP_SHARE)

    def validation_outputs(self) -> tuple[Tensor, Rows]:
        """If it was fitted to the validation rows, its output for each with that row left out."""
        (outputs, rows), split = super().validation_outputs(), self.split
        if split.whole and split.held_out is not None:
            outputs = outputs + self.fit.left_out_shifts.to(outputs)[split.held_out]
        return outputs, rows

    def left_out(self, index: slice) -> Tensor:
        """Its output for some of its rows, each with that row left out."""
        rows = self.rows.take(index)
        return rows.outputs_of(self.network) + self.fit.left_out_shifts[index].to(rows.y)

    def expected_loss(self) -> float:
        return self.fit.loss

    def adopt_projection(self, network: Network, difference: float) -> None:
        self.fit = replace(self.fit, imitation=network, imitation_loss=difference)
        super().adopt_projection(network, difference)

    def n_tuned(self) -> float:
        return _SCALE_FREEDOM * len(self.fit.members[0].vector)

    def warn(self) -> None:
        search, fit, rows = self._search, self.wide, self._search.task.rows
        if rows.gradient is None or fit.loss < _CONSISTENT_LOSS or self.clock.left <= 0:
            return
        if factor := contradiction(rows, fit, search.values_only()):
            warnings.warn(
                f"y_gradient contradicts y: the leave-one-out error is {factor:,.0f} times as "
                "large with it as without. It must hold the derivatives of y by X as this "
                "estimator gets them, so after any scaler in a Pipeline.",
                stacklevel=2,
            )

    def get_state(self) -> dict[str, Any]:
        return {"scales": [m.vector.tolist() for m in self.fit.members], "seed": self.fit.task.seed}

    def _adopt(self, fit: Fit) -> Network:
        self.fit = fit
        return copy.deepcopy(fit.network)
