"""How a model was made, and what training needs to go on."""

from dataclasses import dataclass, field
from typing import Any

from sklearn_gtnn.preprocessing.samples import SeenRows


@dataclass(frozen=True, kw_only=True)
class Record:
    seed: int
    #: The parameters as they were given, and as they were resolved.
    asked: dict[str, Any] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)
    loss_curve: list[float] = field(default_factory=list)
    validation_loss_curve: list[float] = field(default_factory=list)
    stop_reason: str = ""
    #: The rows of the last `fit`, and those that `partial_fit` has had since.
    n_fitted: int = 0
    n_streamed: int = 0
    #: The rows on which the method was last chosen; 0 if it never was, as in a stream.
    n_compared: int = 0
    seen: SeenRows = field(default_factory=SeenRows)
    #: The solver's and the callbacks' state.
    training_state: dict[str, Any] = field(default_factory=dict)
