"""What training minimises."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from sklearn_gtnn.nn.links import Asinh, Link, LogOfMean
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.training.rows import Rows

_LARGEST_EXPONENT = 30
# One step of Fisher scoring changes a prediction's logarithm by at most this.
_LONGEST_STEP = 10
# Targets are clipped this many deviations out, where their Huber weights would underflow.
_FURTHEST_TARGET = 1e4
# A count of 0 starts at this share of the mean.
_ZERO_START = 0.1


@dataclass(frozen=True, kw_only=True)
class Loss:
    """A solver that follows gradients needs nothing more of a loss than `measure`.

    Outputs, and what is derived from them, are (members, rows, outputs).
    """

    #: The link of the mean. `OutputScaler.scaled_targets` says what `Rows.y` then holds.
    link: ClassVar[type[Link]] = Link
    estimates_mean: ClassVar[bool] = True
    #: The loss grows as this power of the target's unit.
    degree: ClassVar[int] = 2

    #: For each output: the scale of a log link, and the level of a quantile.
    scale: Tensor | float = 1.0
    levels: Tensor | float = 0.5
    #: Set if the targets are on the asinh scale, where an output z stands for center + scale·z.
    asinh_center: Tensor | None = None
    #: The pinball loss clips errors at this size, which doesn't change its gradient. Outliers would
    #: otherwise hide the other rows' progress from early stopping.
    largest_error: float = 100

    @classmethod
    def of(cls, scaler: OutputScaler, like: Tensor, levels: Any = 0.5) -> Self:
        """For outputs that this scaler takes, on the device and in the precision of `like`."""
        center = scaler.center.to(like) if isinstance(scaler.link, Asinh) else None
        return cls(scale=scaler.scale.to(like), levels=like.new_tensor(levels), asinh_center=center)

    @staticmethod
    def fault_of(lowest_target: float) -> str:
        """What the targets would have to be, if they can't be taken."""
        return ""

    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        """Each output's loss, summed over members, and the gradient of half their sum."""
        raise NotImplementedError

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Prediction minus target, in the outputs' units."""
        return outputs - targets

    def first_outputs(self, targets: Tensor) -> Tensor:
        """The starting point of iteratively reweighted least squares."""
        return torch.zeros_like(targets)

    def linearized(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The working targets and weights of one step of reweighted least squares."""
        return targets, torch.ones_like(targets)

    def offsets(self, outputs: Tensor, rows: Rows) -> Tensor:
        """The constant to add to each of the outputs (rows, outputs), to minimise the loss."""
        return outputs.new_zeros(outputs.shape[1])


class SquaredError(Loss):
    """The weighted mean squared error."""

    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        errors = outputs - rows.y
        signal = errors * rows.weight
        return (errors * signal).sum((0, 1)), signal


class Pinball(Loss):
    """The loss whose minimum is at a quantile."""

    estimates_mean, degree = False, 1

    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        errors = outputs - rows.y
        slopes = ((errors > 0).to(errors.dtype) - self.levels) * rows.weight
        errors = errors.clamp(-self.largest_error, self.largest_error)
        return (errors * slopes).sum((0, 1)), slopes / 2

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self.asinh_center is None:
            return outputs - targets
        # Intervals are symmetric in the target's units, so take the error there and divide it by
        # the slope of sinh.
        ours, theirs = (
            (self.asinh_center + self.scale * z).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
            for z in (outputs, targets)
        )
        return (ours.sinh() - theirs.sinh()) / (self.scale * ours.cosh())

    def linearized(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        # Huber's weights, with which a far target pulls no harder than one a deviation away.
        steps = (targets - outputs).clamp(-_FURTHEST_TARGET, _FURTHEST_TARGET)
        return outputs + steps, 1 / steps.abs().clamp(min=1)

    def offsets(self, outputs: Tensor, rows: Rows) -> Tensor:
        misses, order = (rows.y - outputs).sort(0)
        mass = rows.weight.mean(0)[order, 0].cumsum(0)
        return misses.gather(0, (mass < self.levels * mass[-1]).sum(0, keepdim=True))[0]


class AbsoluteError(Pinball):
    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        return super().measure(outputs, replace(rows, weight=2 * rows.weight))


class Deviance(Loss):
    """The deviance, divided by scale², of a distribution whose variance is a power of its mean."""

    link = LogOfMean

    def halved(self, logarithms: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Half of each deviance, and its derivative by the prediction's logarithm."""
        raise NotImplementedError

    def measure(self, outputs: Tensor, rows: Rows) -> tuple[Tensor, Tensor]:
        halves, slopes = self.halved(self._logarithms(outputs), rows.y)
        weight = rows.weight / self.scale
        return 2 * (halves * weight).sum((0, 1)) / self.scale, slopes * weight

    def errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (1 - targets * (-self._logarithms(outputs)).exp()) / self.scale

    def first_outputs(self, targets: Tensor) -> Tensor:
        # Start at each row's own target, as is usual for a generalized linear model. From the mean,
        # the first step would overshoot large targets, and converge slowly.
        return (targets + _ZERO_START * self.degree).log() / self.scale

    def linearized(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        # Fisher scoring. A target far above its prediction would make it overshoot.
        steps = self.errors(outputs, targets).clamp(min=-_LONGEST_STEP / self.scale)
        return outputs - steps, (self.degree * self._logarithms(outputs)).exp()

    def offsets(self, outputs: Tensor, rows: Rows) -> Tensor:
        weight = rows.weight.mean(0)
        ratios = (weight * rows.y).sum(0) / (weight * self._logarithms(outputs).exp()).sum(0)
        return ratios.log() / self.scale

    def _logarithms(self, outputs: Tensor) -> Tensor:
        return (outputs * self.scale).clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)


class Poisson(Deviance):
    degree = 1

    @staticmethod
    def fault_of(lowest_target: float) -> str:
        return "non-negative" if lowest_target < 0 else ""

    def halved(self, logarithms: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        excess = logarithms.exp() - targets
        return torch.xlogy(targets, targets) - targets * logarithms + excess, excess


class Gamma(Deviance):
    degree = 0

    @staticmethod
    def fault_of(lowest_target: float) -> str:
        return "strictly positive" if lowest_target <= 0 else ""

    def halved(self, logarithms: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        slopes = 1 - targets * (-logarithms).exp()
        return logarithms - targets.log() - slopes, slopes


#: The values of the `loss` parameter.
LOSSES: dict[str, type[Loss]] = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "quantile": Pinball,
    "poisson": Poisson,
    "gamma": Gamma,
}
