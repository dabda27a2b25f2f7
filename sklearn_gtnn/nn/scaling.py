"""From the user's units to the network's and back, as differentiable modules."""

import torch
from torch import Tensor, nn

from sklearn_gtnn.nn.network import Network

_LARGEST_EXPONENT = 700


class Scaler(nn.Module):
    """Centres and scales columns, and bounds them smoothly far from the training data.

    Every argument has one entry per column. A scaled value is left alone between `low` and
    `high`, and approaches a limit `reach` further out; the join is twice differentiable.
    """

    center: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor
    reach: Tensor

    def __init__(
        self, *, center: Tensor, scale: Tensor, low: Tensor, high: Tensor, reach: Tensor
    ) -> None:
        super().__init__()
        arrays = {"center": center, "scale": scale, "low": low, "high": high, "reach": reach}
        for name, values in arrays.items():
            self.register_buffer(name, values)

    def standardize(self, values: Tensor) -> Tensor:
        return (values - self.center) / self.scale

    def bound(self, z: Tensor) -> Tensor:
        inside = z.clamp(self.low, self.high)
        beyond = ((z - inside) / self.reach).clamp(-1e8, 1e8)
        return inside + self.reach * beyond / (1 + beyond * beyond).sqrt()


class InputScaler(Scaler):
    """Also replaces NaN with `fill`, in scaled units, and adds a 0/1 for each `flagged` column."""

    fill: Tensor
    flagged: Tensor

    def __init__(self, *, fill: Tensor, flagged: Tensor, **scaling: Tensor) -> None:
        super().__init__(**scaling)
        self.register_buffer("fill", fill)
        self.register_buffer("flagged", flagged)

    def forward(self, x: Tensor) -> Tensor:
        missing = x != x
        z = self.bound(torch.where(missing, self.fill, self.standardize(x)))
        if len(self.flagged) == 0:
            return z
        return torch.cat([z, missing.to(z.dtype).index_select(1, self.flagged)], 1)


class OutputScaler(Scaler):
    """From the network's outputs to the target's units, which may be `logarithmic`."""

    logarithmic = False

    def __init__(self, *, logarithmic: bool = False, **scaling: Tensor) -> None:
        super().__init__(**scaling)
        self.logarithmic = logarithmic

    def forward(self, z: Tensor) -> Tensor:
        return self.unscaled(self.bound(z))

    def unscaled(self, z: Tensor) -> Tensor:
        y = self.center + self.scale * z
        return y.clamp(max=_LARGEST_EXPONENT).exp() if self.logarithmic else y


class ScaledNetwork(nn.Module):
    """A network with its scaling: raw inputs (rows, features) → raw outputs.

    The outputs are (rows,) if `flat`, else (rows, outputs). Inputs of any type are converted to
    the precision of the scalers, in which everything is computed. `gap_shifts`,
    (features, outputs), is added to the network's outputs for each missing input. If `columns`
    are given, only those inputs are used.
    """

    gap_shifts: Tensor | None
    columns: Tensor | None

    def __init__(
        self,
        inputs: InputScaler,
        network: Network,
        outputs: OutputScaler,
        *,
        flat: bool,
        gap_shifts: Tensor | None = None,
        columns: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.inputs, self.network, self.outputs = inputs, network, outputs
        self.flat = flat
        self.register_buffer("gap_shifts", gap_shifts)
        self.register_buffer("columns", columns)

    def __setstate__(self, state: dict) -> None:
        super().__setstate__(state)
        for name in ("gap_shifts", "columns"):  # which older pickles lack
            self._buffers.setdefault(name, None)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.inputs.center.dtype)
        y = self.network(
            self.inputs(x if self.columns is None else x.index_select(1, self.columns))
        )
        if self.gap_shifts is not None:
            y = y + (x != x).to(y.dtype) @ self.gap_shifts
        y = self.outputs(y)
        return y[:, 0] if self.flat else y
