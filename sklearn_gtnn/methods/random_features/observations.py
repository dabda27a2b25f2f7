"""Values and known derivatives, as the rows of one linear system."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from sklearn_gtnn.model.posterior import design_matrix, no_slopes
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
    #: Each observation's share of the noise's variance, about 1.
    noise: Tensor
    #: Observations that are left out together have the same code; None if each is by itself.
    blocks: Tensor | None

    def __len__(self) -> int:
        return len(self.targets)

    def design(self, features: Callable[[Tensor], Tensor]) -> Tensor:
        return design_matrix(features, self.x, self.slopes_at)


def observed_rows(rows: Rows, most: int) -> Tensor:
    """The positions of the rows that `observe` takes."""
    per_row = 1 if rows.gradient is None else 1 + rows.gradient.isfinite().sum(2).double().mean()
    if len(rows) > (n_rows := max(2, int(most / per_row))):
        return torch.linspace(0, len(rows) - 1, n_rows).long()
    return torch.arange(len(rows))


def observe(rows: Rows, most: int, outputs: Tensor | None = None) -> list[Observations]:
    """About `most` observations or fewer, for each set of outputs whose known derivatives agree."""
    if len(points := observed_rows(rows, most)) < len(rows):
        rows = rows.take(points.to(rows.x.device))
    x, y, weight = (tensor.cpu().double() for tensor in (rows.x, rows.y, rows.weight[0, :, 0]))
    outputs = torch.arange(y.shape[1]) if outputs is None else outputs
    groups, noise = (
        None if rows.groups is None else rows.groups.cpu(),
        (weight.median() / weight).clamp(max=_MOST_NOISE),
    )
    if rows.gradient is None:
        return [Observations(outputs, x, no_slopes(), y[:, outputs], noise, groups)]
    gradient, systems = rows.gradient.cpu().double().transpose(0, 1), []
    patterns, which = gradient[outputs].isfinite().unique(dim=0, return_inverse=True)
    for index, known in enumerate(patterns):
        own, slopes_at = outputs[which == index], known.nonzero().T
        points = torch.cat([torch.arange(len(x)), slopes_at[0]])
        targets = torch.cat([y[:, own], gradient[own][:, known].T])
        systems.append(
            Observations(
                own,
                x,
                slopes_at,
                targets,
                noise[points],
                points if groups is None else groups[points],
            )
        )
    return systems
