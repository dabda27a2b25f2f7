"""What the solvers have in common that find a network's shape as well as its weights."""

from typing import Any

from sklearn_gtnn.nn import Architecture
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.solvers.lm import LM

# A warm start with up to this share of new rows only adjusts the model.
_UPDATE_SHARE = 0.25


def has_random_features(state: dict[str, Any]) -> bool:
    return bool(state.get("scales"))


def needs_search(state: dict[str, Any], n_rows: int) -> bool:
    """Whether so many rows are too many for the model of this state to be just adjusted."""
    return n_rows > (1 + _UPDATE_SHARE) * state["searched"]


def random_layer_shape(
    shapes: list[Architecture], is_float64: bool, alpha: float
) -> Architecture | None:
    """The first that random features can have."""
    # Their weights cancel, which takes float64, and their prior leaves no place for a penalty.
    if alpha or not is_float64:
        return None
    suits = (s for s in shapes if s.depth == 2 and s.n_members == 1 and not s.embedded)
    return next(suits, None)


class Search(LM):
    """Its subclasses are in `methods`."""

    grows = stops_itself = takes_derivatives = True
    enough_validation_rows = 1000
    default_tol = 1e-2
    # The work budget runs out before the steps do.
    default_steps, default_patience = 100_000, 20

    @classmethod
    def step_work(cls, options: Options, n_rows: int) -> float:
        return 0.0  # small steps, with a wait for the result of each
