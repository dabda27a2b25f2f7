"""What training minimises."""

from dataclasses import dataclass

from torch import Tensor

from sklearn_gtnn.training.rows import Rows

# In deviations of the target.
_SUSPECT_PULL = 0.5
# A larger error would leave no digits of the loss for the other rows.
_SUSPECT_ERROR = 100


@dataclass(frozen=True)
class Loss:
    """A solver that follows gradients needs nothing more of a loss than `measure`."""

    #: A lower and an upper bound for each output, beyond which a target is suspect.
    fences: tuple[Tensor, Tensor] | None = None

    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each output's loss, summed over members, and the gradient of half their sum.

        `outputs` and the gradient by them are (members, rows, outputs).
        """
        raise NotImplementedError


class SquaredError(Loss):
    """The weighted mean squared error.

    A suspect target's pull on the fit is capped. A real extreme is still learned, and a wild one
    does no harm.
    """

    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        errors = pulls = outputs - rows.y
        if self.fences is not None:
            trusted = rows.y == rows.y.clamp(*self.fences)
            errors = errors.where(trusted, errors.clamp(-_SUSPECT_ERROR, _SUSPECT_ERROR))
            pulls = errors.where(trusted, errors.clamp(-_SUSPECT_PULL, _SUSPECT_PULL))
        signal = pulls * rows.weight
        return (errors * signal).sum((0, 1)), signal


LOSSES: dict[str, type[Loss]] = {"squared_error": SquaredError}
