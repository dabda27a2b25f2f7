"""A network's outputs on rows whose targets are known: the one record of held-out rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.model.evaluation import search_of
from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.settings.planning import Plan
from sklearn_gtnn.training.rows import Rows


@dataclass(frozen=True)
class Predictions:
    """Comparisons, the calibration and `oob_prediction_` all read this. On the CPU, in float64."""

    plan: Plan
    samples: Samples
    #: (samples, outputs), in the network's units.
    outputs: Tensor
    #: The samples' places among the user's validation rows, or else among the plan's. It rises.
    index: np.ndarray
    #: About how many numbers were fitted to these rows, although they were held out.
    n_tuned: float = 0

    @classmethod
    @torch.no_grad()
    def of(cls, network: Network, plan: Plan, samples: Samples) -> "Predictions":
        like = network.any_weight
        x = plan.preprocessor.rows(samples, 1, like.dtype, str(like.device)).x
        outputs = [network(chunk, search_of(network)) for chunk in x.split(network.chunk_rows)]
        return cls(plan, samples, finite_outputs(torch.cat(outputs)), np.arange(len(samples)))

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def inflation(self) -> float:
        return inflation(self.n_tuned, self.samples.n_groups)

    def inflated(self, network: Network) -> Tensor:
        """The outputs, moved further from those of a `network` that may have learned the rows.

        So only the part of an error that is due to leaving the row out grows, and noise doesn't.
        """
        return self.of(network, self.plan, self.samples).outputs.lerp(self.outputs, self.inflation)

    @cached_property
    def rows(self) -> Rows:
        return self.plan.preprocessor.rows(self.samples, 1, torch.float64, "cpu")

    @property
    def errors(self) -> np.ndarray:
        """In the network's units."""
        loss = self.plan.settings.loss.of(self.plan.preprocessor.outputs, self.outputs)
        return loss.errors(self.outputs, self.rows.y).numpy()

    @property
    def values(self) -> Tensor:
        """In the target's units."""
        return self.plan.preprocessor.outputs(self.outputs)

    def loss(self, among: np.ndarray | slice = slice(None)) -> float:
        """As in `validation_loss_curve_`."""
        y, weight = (
            torch.from_numpy(part[among]) for part in (self.samples.y, self.samples.weight)
        )
        rows = Rows(y, y, (weight / weight.sum())[None, :, None])
        losses = self.plan.settings.loss.of_predictions(self.values[among], rows)
        return float(losses.mean().nan_to_num(math.inf))

    def is_worse_than(self, other: "Predictions") -> bool:
        """On the rows that both have."""
        _, ours, theirs = np.intersect1d(self.index, other.index, return_indices=True)
        # By one measure, though least squares may have stood in for the loss in one of them.
        other = replace(other, plan=replace(other.plan, settings=self.plan.settings))
        return len(ours) > 0 and self.loss(ours) > other.loss(theirs)


def inflation(n_tuned: float, n_groups: int) -> float:
    """The factor that takes errors on held-out rows to the size of those on new rows.

    Choosing a best step or a kernel by k numbers on n groups flatters their squared errors by
    about (1 + k / n)², as in generalized cross-validation.
    """
    return 1 + n_tuned / max(n_groups, 1)


def finite_outputs(outputs: Tensor) -> Tensor:
    """An overflow counts as a huge output."""
    return outputs.cpu().double().nan_to_num(1e30, 1e30, -1e30)
