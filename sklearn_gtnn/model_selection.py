"""Grids of architectures under a parameter budget."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from sklearn_gtnn.nn.architecture import count_params, is_per_layer
from sklearn_gtnn.nn.neurons import Neuron, as_neuron, is_count

__all__ = ["architecture_grid", "count_params"]

_PAPER_NEURONS = ("affine", "quadratic", "cubic", "trigonometric")


def architecture_grid(
    max_params: int | Sequence[int],
    *,
    neurons: Sequence[str | Neuron] | None = _PAPER_NEURONS,
    depths: Sequence[int] = (2, 3),
    widths: Sequence[int] | None = None,
    n_features: int | None = None,
    prefix: str = "",
) -> list[dict[str, list]]:
    """A `param_grid` of plain, stacked networks (one member, no embedding) within a budget.

    Parameters
    ----------
    max_params : int or sequence of int
        One budget or several.
    neurons : sequence of str or Neuron, or None, default=the paper's four
        For `GTNNRegressor`. None leaves the neuron out, which suits the four named estimators;
        `widths` are then checked for a quadratic neuron.
    depths : sequence of int, default=(2, 3)
        Depths to try.
    widths : sequence of int, default=None
        Widths to try. By default, each candidate takes the largest that fits, at `fit`.
    n_features : int, default=None
        Inputs after encoding. Needed with `widths`, to list only the combinations that fit.
    prefix : str, default=""
        The estimator's step in a pipeline, as in `"model__"`.

    Returns
    -------
    list of dict
        One dict per candidate.

    Examples
    --------
    >>> len(architecture_grid([500, 2000]))
    16
    >>> grid = architecture_grid(100, neurons=["cubic"], depths=[2], widths=[4, 8], n_features=3)
    >>> [candidate["width"] for candidate in grid]
    [[4]]
    """
    budgets = _checked_counts("max_params", max_params, 1)
    if widths is not None and n_features is None:
        raise ValueError("widths needs n_features, to tell which networks fit in max_params.")
    if prefix and not prefix.endswith("__"):
        prefix += "__"
    kinds: list[Any] = [None] if neurons is None else _as_list(neurons)
    sizes: list[Any] = ["auto"] if widths is None else _checked_counts("widths", widths, 1)
    grid = []
    for budget, neuron, depth, width in product(
        budgets, kinds, _checked_counts("depths", depths, 2), sizes
    ):
        counted = as_neuron("quadratic" if neuron is None else neuron)
        if n_features is not None:
            least_width = 1 if width == "auto" else width
            if count_params(counted, n_features, least_width, depth=depth) > budget:
                continue
        candidate = {"max_params": budget, "depth": depth, "width": width}
        candidate |= {"architecture": "stacked", "n_estimators": 1, "embedding": None}
        candidate |= {} if neuron is None else {"neuron": neuron}
        grid.append({prefix + name: [value] for name, value in candidate.items()})
    if not grid:
        raise ValueError(f"No candidate fits in max_params={max_params} on {n_features} features.")
    return grid


def _as_list(values: Any) -> list:
    return list(values) if is_per_layer(values) or isinstance(values, range) else [values]


def _checked_counts(name: str, values: Any, minimum: int) -> list[int]:
    if not all(is_count(value, minimum) for value in _as_list(values)):
        raise ValueError(f"{name} must hold ints >= {minimum}, got {values!r}.")
    return [int(value) for value in _as_list(values)]
