"""Links: the scale on which a network predicts, as η = g(y).

A link is used in one of two ways. As a transform, it is applied to the targets, and the loss
compares on that scale. As a generalized linear model's link, it is applied only to the predicted
mean, so the targets may lie where g is infinite, as a count of 0 does.
"""

from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

# exp overflows float64 a little above this.
_LARGEST_EXPONENT = 700
_KNEE_QUANTILE = 0.05


class Link(nn.Module):
    """The identity, and the base of the other links. Tensors are (..., outputs)."""

    #: As a model file and `target_transform` spell it.
    name: ClassVar[str] = "identity"
    transforms_targets: ClassVar[bool] = False
    #: Whether it is a generalized linear model's link, which comes with the loss.
    is_of_mean: ClassVar[bool] = False

    @classmethod
    def fitted(cls, y: np.ndarray) -> Self:
        """With its buffers, if it has any, set for the targets (rows, outputs)."""
        return cls()

    def forward(self, y: Tensor) -> Tensor:
        return y

    def of_array(self, y: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(y)).numpy()

    def inverse(self, eta: Tensor) -> Tensor:
        return eta

    def slope(self, y: Tensor) -> Tensor:
        """dy/dη, as a function of y."""
        return torch.ones_like(y)

    def target_unit(self, center: Tensor) -> Tensor:
        """For a link of the mean: what targets are divided by, given the centre of η."""
        return torch.ones_like(center)

    def draws(self, eta: Tensor, prediction: Tensor, errors: Tensor, std: Tensor) -> Tensor:
        """Targets around a prediction, given normal `errors` of η with deviation `std`."""
        return prediction + self.slope(prediction) * errors


class Log(Link):
    """The logarithm of positive targets."""

    name, transforms_targets = "log", True

    def forward(self, y: Tensor) -> Tensor:
        if self.transforms_targets and (least := float(y.min())) <= 0:
            raise ValueError(
                f"target_transform='log' needs positive targets, and y holds {least:g}. Fit "
                "afresh with target_transform=None."
            )
        return y.log()

    def inverse(self, eta: Tensor) -> Tensor:
        return eta.clamp(max=_LARGEST_EXPONENT).exp()

    def slope(self, y: Tensor) -> Tensor:
        return y

    def draws(self, eta: Tensor, prediction: Tensor, errors: Tensor, std: Tensor) -> Tensor:
        return self.inverse(eta + errors)


class LogOfMean(Log):
    """The logarithm of the mean, as in Poisson and gamma regression."""

    name, transforms_targets, is_of_mean = "log of mean", False, True

    def target_unit(self, center: Tensor) -> Tensor:
        return center.exp()

    def draws(self, eta: Tensor, prediction: Tensor, errors: Tensor, std: Tensor) -> Tensor:
        # Lognormal, so that draws are positive and still have the predicted mean and variance.
        sigma = std.square().log1p().sqrt()
        return prediction * (sigma * (errors / std).nan_to_num(0) - sigma**2 / 2).exp()


class Asinh(Link):
    """asinh(y / knee): linear within the knee, and like a logarithm beyond it, for either sign."""

    name, transforms_targets = "asinh", True
    knee: Tensor

    def __init__(self, knee: Tensor) -> None:
        super().__init__()
        self.register_buffer("knee", knee)

    @classmethod
    def fitted(cls, y: np.ndarray) -> Self:
        """The knee lies below nearly all targets that aren't 0."""
        sizes = (np.abs(column[column != 0]) for column in y.T)
        knees = [np.quantile(each, _KNEE_QUANTILE) if len(each) else 1.0 for each in sizes]
        return cls(torch.tensor(knees, dtype=torch.float64))

    def forward(self, y: Tensor) -> Tensor:
        return (y / self.knee).asinh()

    def inverse(self, eta: Tensor) -> Tensor:
        eta = eta.clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return self.knee * (eta.exp() - (-eta).exp()) / 2  # ONNX has no sinh in float64

    def slope(self, y: Tensor) -> Tensor:
        return y.hypot(self.knee)


LINKS: dict[str, type[Link]] = {link.name: link for link in (Link, Log, LogOfMean, Asinh)}
