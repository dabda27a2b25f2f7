"""What architecture="sparse" means: the model to imitate, and the network to prune."""

import math
from dataclasses import dataclass, replace
from typing import Any

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.nn.architecture import layer_neurons, layer_widths, with_waves
from sklearn_gtnn.nn.neurons import Cubic
from sklearn_gtnn.settings.combinations import several_quantiles
from sklearn_gtnn.settings.sizing import asked_depth

# An embedding has this many cosines for each continuous input, and at most this many in all.
_WAVES, _MOST_WAVES = 8, 64
# The first network has at least this many times the largest budget, within this many times its
# usual widths.
_SURPLUS, _MOST_WIDENING = 1.5, 3


@dataclass(frozen=True, kw_only=True)
class Pruning:
    """How to prune, at effort=1. Tuned on the developed problems of docs/results-budgets.md."""

    #: Linear maps in the first layer, so that every kind of neuron starts with as many weights.
    maps: int
    #: Rows and new points together, and whether a new point stays among near neighbours.
    points: int
    is_local: bool
    adam_steps: int
    #: Of Levenberg–Marquardt: the steps after each change, and their rows.
    steps: int
    rows: int
    #: The share of the weights that a swap adds and removes.
    swapped: float
    #: For removing and adding weights. None follows the steps' own, as an exact fit needs.
    damping: float | None
    #: In the units of a `WorkBudget`: so much for the root of the rows, within this range.
    work_per_root: float
    work_range: tuple[float, float]


TABLE = Pruning(
    maps=48,
    points=8000,
    is_local=True,
    adam_steps=1400,
    steps=3,
    rows=3000,
    swapped=0.15,
    damping=1e-3,
    work_per_root=0.06,
    work_range=(2.5, 5),
)
FUNCTION = Pruning(
    maps=32,
    points=1500,
    is_local=False,
    adam_steps=400,
    steps=6,
    rows=750,
    swapped=0.3,
    damping=None,
    work_per_root=0.13,
    work_range=(1, 20),
)


def unbounded(asked: dict[str, Any]) -> dict[str, Any]:
    """The parameters of the model that a sparse network imitates."""
    sizes = dict.fromkeys(["architecture", "width", "depth", "n_estimators"], "auto")
    return asked | sizes | {"max_params": None, "n_neighbors": 0}


def check_sparse(asked: dict[str, Any], budget: int | None, n_outputs: int) -> None:
    """For the smallest `budget` that is wanted."""
    if budget is None:
        raise ValueError(
            "architecture='sparse' needs max_params, the number of weights to keep, such as "
            "max_params=300."
        )
    n_outputs = len(several_quantiles(asked)) or n_outputs
    if budget < (least := 2 * n_outputs + 2):
        raise ValueError(
            f"architecture='sparse' needs {least} parameters for one neuron on one input, more "
            f"than max_params={budget} ({n_outputs} outputs)."
        )
    if asked["n_estimators"] not in ("auto", 1):
        raise ValueError(
            f"architecture='sparse' is one network, and can't take "
            f"n_estimators={asked['n_estimators']}."
        )
    if asked["monotonic_cst"]:
        raise ValueError(
            "architecture='sparse' can't keep monotonic_cst, as it joins any input to any neuron. "
            "Use architecture='auto', which takes max_params too."
        )
    if (n_neighbors := asked["n_neighbors"]) not in ("auto", 0):
        raise ValueError(f"architecture='sparse' holds no rows, and can't take {n_neighbors=}.")
    layer_neurons(asked["neuron"], asked_depth(asked) or 3, branched=False)


def first_shape(
    asked: dict[str, Any],
    imitated: Architecture,
    periodic: tuple[int, ...],
    how: Pruning,
    budget: int,
) -> Architecture:
    """The dense network that pruning starts from, for the largest `budget`."""
    depth = asked_depth(asked) or 3
    neurons = tuple(
        Cubic(1) if neuron == Cubic("auto") else neuron
        for neuron in layer_neurons(asked["neuron"], depth, branched=False)
    )
    n_waves = min(_WAVES, _MOST_WAVES // max(len(periodic), 1)) * imitated.embedded
    if asked["embedding"] == "periodic":
        n_waves = max(n_waves, 1)
    shape = replace(
        with_waves(imitated, periodic, n_waves),
        neurons=neurons,
        widths=(1,) * (depth - 1),
        activation="silu" if asked["activation"] == "auto" else asked["activation"],
        branched=False,
        n_members=1,
        warped=not imitated.embedded,
    )
    if asked["width"] != "auto":
        return replace(shape, widths=layer_widths(asked["width"], depth))
    # Later layers are half as wide as the first, and a lone layer is as wide as two.
    shares = [1.5] if depth == 2 else [1, *[0.5] * (depth - 2)]
    for maps in range(how.maps, _MOST_WIDENING * how.maps + 1, 8):
        widths = (share * maps / (1 + n.n_maps) for share, n in zip(shares, neurons, strict=True))
        shape = replace(shape, widths=tuple(map(math.ceil, widths)))
        if shape.n_params >= _SURPLUS * budget:
            break
    return shape
