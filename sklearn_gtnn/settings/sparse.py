"""What architecture="sparse" means: the model to imitate, and the settings that it refuses."""

from typing import Any

from sklearn_gtnn.nn.architecture import layer_neurons
from sklearn_gtnn.settings.combinations import several_quantiles
from sklearn_gtnn.settings.sizing import asked_depth


def unbounded(asked: dict[str, Any]) -> dict[str, Any]:
    """The parameters of the model that a sparse network imitates."""
    sizes = {"architecture": "auto", "n_estimators": "auto", "max_params": None}
    return asked | sizes | {"n_neighbors": 0}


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
