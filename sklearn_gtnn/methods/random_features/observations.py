"""Values and known derivatives, as the rows of one linear system."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.random_features.scales import Scales
from sklearn_gtnn.model.posterior import Stencil, no_slopes
from sklearn_gtnn.preprocessing.groups import replicate_codes
from sklearn_gtnn.training.rows import Rows

_MOST_NOISE = 1e30


@dataclass(frozen=True)
class Observations:
    """Those that some `outputs` have in common. Values come first, one for each point."""

    outputs: Tensor
    x: Tensor
    #: The point and the input of each derivative, (2, derivatives).
    slopes_at: Tensor
    #: (observations, outputs).
    targets: Tensor
    #: For each observation: its share of the unknown noise's variance, about 1; what a tilt of 1
    #: adds to that share's logarithm; and its known variance, if there are error bars.
    shares: np.ndarray
    tilts: np.ndarray
    known: np.ndarray | None
    #: Observations that are left out together have the same code.
    codes: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def n_distinct(self) -> int:
        """Without replicates, which say nothing more about the function's shape."""
        return int(replicate_codes(self.x.numpy()).max()) + 1 + self.slopes_at.shape[1]

    @cached_property
    def stencil(self) -> Stencil:
        return Stencil(self.x, self.slopes_at)

    @cached_property
    def blocks(self) -> list[Tensor]:
        """The observations that are left out together: (blocks, size) for each size above 1."""
        order, sizes = self.codes.argsort(stable=True), self.codes.unique(return_counts=True)[1]
        own = sizes.repeat_interleave(sizes)
        return [order[own == size].view(-1, size) for size in sizes[sizes > 1].unique().tolist()]

    def noise(self, scales: Scales) -> tuple[np.ndarray, np.ndarray]:
        """The unknown and the known variance of each observation, over the signal's."""
        unknown = self.shares * np.exp((scales.noise + scales.tilt * self.tilts).clip(-200, 200))
        return unknown, 0 * unknown if self.known is None else self.known / np.exp(scales.signal)


def observed_rows(rows: Rows, most: int) -> Tensor:
    """The positions of the rows that `observe` takes."""
    per_row = 1 if rows.gradient is None else 1 + rows.gradient.isfinite().sum(2).double().mean()
    if len(rows) > (n_rows := max(2, int(most / per_row))):
        return torch.linspace(0, len(rows) - 1, n_rows).long()
    return torch.arange(len(rows))


def observe(
    rows: Rows, most: int, tilts: Tensor, outputs: Tensor | None = None
) -> list[Observations]:
    """About `most` observations or fewer, for each set of outputs that have the same kinds."""
    if len(points := observed_rows(rows, most)) < len(rows):
        rows, tilts = rows.take(points.to(rows.x.device)), tilts[points]
    x, y, weight = (tensor.cpu().double() for tensor in (rows.x, rows.y, rows.weight[0, :, 0]))
    outputs = torch.arange(y.shape[1]) if outputs is None else outputs
    groups = torch.arange(len(x)) if rows.groups is None else rows.groups.cpu()
    gradient, variance = (None if p is None else p.cpu() for p in (rows.gradient, rows.variance))
    # With error bars, the weights are already in the variances.
    shares = (weight.median() / weight).clamp(max=_MOST_NOISE) ** (variance is None)
    traits = [y[:1].T * 0] + ([] if variance is None else [variance.T])
    traits += [] if gradient is None else [gradient.isfinite().transpose(0, 1).flatten(1)]
    kinds, systems = torch.cat(traits, 1)[outputs].unique(dim=0, return_inverse=True)[1], []
    for own in (outputs[kinds == kind] for kind in kinds.unique()):
        slopes_at, targets = no_slopes(), y[:, own]
        points = torch.arange(len(x))
        if gradient is not None:
            slopes_at = gradient[:, own[0]].isfinite().nonzero().T
            points = torch.cat([points, slopes_at[0]])
            targets = torch.cat([targets, gradient[:, own][slopes_at[0], :, slopes_at[1]]])
        known = None
        if variance is not None:
            known = np.pad(variance[:, own[0]].clamp(max=_MOST_NOISE), (0, slopes_at.shape[1]))
        noise = shares[points].numpy(), tilts[points].numpy(), known
        systems.append(Observations(own, x, slopes_at, targets, *noise, groups[points]))
    return systems
