"""What bounds the growth of one network."""

import math
from dataclasses import dataclass, replace

from sklearn_gtnn.nn import Architecture


@dataclass(frozen=True)
class Limits:
    max_params: float = math.inf
    widths: tuple[int, ...] | None = None
    alpha: float = 0.0
    #: Growth ends after `patience` rounds that together gain less than `tol`.
    tol: float = 0.0
    patience: float = math.inf


def widened(shape: Architecture, extra: dict[int, int]) -> Architecture:
    """The shape with `extra[index]` more neurons in layer `index`."""
    return replace(shape, widths=tuple(w + extra.get(i, 0) for i, w in enumerate(shape.widths)))


def neuron_cost(shape: Architecture, index: int) -> int:
    """The parameters that one more neuron in layer `index` adds."""
    return widened(shape, {index: 1}).n_params - shape.n_params


def affordable_width(shape: Architecture, n_params: float) -> int:
    """The widest that the first layer can be within `n_params` parameters."""
    return shape.widths[0] + int((n_params - shape.n_params) // neuron_cost(shape, 0))
