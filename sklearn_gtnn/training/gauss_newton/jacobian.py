"""The Jacobian of a network's outputs by its parameters, from one backward pass per output.

Rows don't interact, so the gradient of the summed output by a linear map's output holds each
row's own signal. That signal times the map's input is the map's block of the Jacobian.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from sklearn_gtnn.linalg import add_gram
from sklearn_gtnn.nn import Constant, Linear, Network
from sklearn_gtnn.nn.linear import PositiveLinear
from sklearn_gtnn.training.rows import Rows

_CHUNK_ROWS = 1024
_KEPT_NUMBERS = 2**24


@dataclass(frozen=True)
class Trace:
    """One member's pass: `inputs[module]` is (rows, n), `signals[module]` (outputs, rows, n)."""

    prediction: Tensor
    inputs: dict[nn.Module, Tensor]
    signals: dict[nn.Module, Tensor]


def owners(network: Network) -> list[nn.Module]:
    """The modules that hold parameters, in the order of `network.parameters()`."""
    modules = (module for module in network.modules() if isinstance(module, Linear | Constant))
    return [module for module in modules if any(p.numel() for p in module.parameters())]


@torch.enable_grad()
def trace(network: Network, x: Tensor, modules: list[nn.Module]) -> Trace:
    """Record what `modules` receive, and how each output responds to what they return."""
    inputs, outputs = {}, {}

    def record(module: nn.Module, arguments: tuple, output: Tensor) -> None:
        inputs[module] = arguments[0].detach()[0]
        outputs[module] = output if output.requires_grad else output.requires_grad_()

    hooks = [module.register_forward_hook(record) for module in modules]
    try:
        prediction = network.member_outputs(x)[0]
    finally:
        for hook in hooks:
            hook.remove()
    taps = [outputs[module] for module in modules]
    passes = [
        torch.autograd.grad(total, taps, retain_graph=True, materialize_grads=True)
        for total in prediction.sum(0)
    ]
    signals = [torch.cat(s) if len(s) > 1 else s[0] for s in zip(*passes, strict=True)]
    return Trace(prediction.detach(), inputs, dict(zip(modules, signals, strict=True)))


@dataclass(frozen=True)
class _Factors:
    """One chunk's trace with rows last, and the signals scaled by the root of the rows' weights."""

    inputs: dict[nn.Module, Tensor]
    signals: dict[nn.Module, Tensor]
    residual: Tensor


class Jacobian:
    """J, with rows scaled by the root of their weights, held as its factors.

    These take rows × neurons of memory. If that is little they are kept, and J `is_fixed`: it
    stays as it was when the network's parameters move. Otherwise each use traces the rows again.
    """

    def __init__(self, network: Network, rows: Rows) -> None:
        self.network, self.rows, self.modules = network, rows, owners(network)
        self.parameters = [(m, name, p) for m in self.modules for name, p in m.named_parameters()]
        per_row = sum(p.shape[1] + rows.y.shape[1] * p.shape[2] for _, _, p in self.parameters)
        self.is_fixed = len(rows) * per_row <= _KEPT_NUMBERS
        #: The weights of a positive matrix act through softplus, and this is its slope.
        self._slopes: dict[nn.Module, Tensor] = {
            m: m.weight.detach()[0].sigmoid() for m in self.modules if isinstance(m, PositiveLinear)
        }
        self._kept = list(self._traced()) if self.is_fixed else []

    def normal_equations(self, columns: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The lower triangle of JᵀJ, and Jᵀ·residual.

        `columns`, sorted, picks some of the parameters.
        """
        sizes = [parameter.numel() for _, _, parameter in self.parameters]
        descent = self.rows.x.new_zeros(sum(sizes))
        picks: list[Tensor | None] = [None] * len(sizes)
        if columns is not None:
            starts = columns.new_tensor([0, *sizes]).cumsum(0)
            sizes = torch.searchsorted(columns, starts).diff().tolist()
            picks = [part - at for part, at in zip(columns.split(sizes), starts, strict=False)]
        curvature = descent.new_zeros(sum(sizes), sum(sizes))
        buffer = curvature.new_empty(sum(sizes) * min(_CHUNK_ROWS, len(self.rows)))
        for factors in self._kept or self._traced():
            descent += self._pull(factors, factors.residual)
            n_outputs, n_rows = factors.residual.shape
            transposed = buffer[: sum(sizes) * n_rows].view(-1, n_rows)
            blocks = list(zip(self.parameters, transposed.split(sizes), picks, strict=True))
            for output in range(n_outputs):
                for (module, name, _), block, pick in blocks:
                    inputs = factors.inputs[module] if name == "weight" else None
                    _fill(block, factors.signals[module][output], inputs, pick)
                    if name == "weight" and module in self._slopes:
                        slopes = self._slopes[module].view(-1, 1)
                        block *= slopes if pick is None else slopes[pick]
                add_gram(curvature, transposed)
        return curvature, descent if columns is None else descent[columns]

    def pull(self, residual: Tensor) -> Tensor:
        """Jᵀ·residual, for a scaled residual (rows, outputs)."""
        parts = residual.T.split(self._chunk_rows, 1)
        return torch.stack(list(map(self._pull, self._kept or self._traced(), parts))).sum(0)

    def _pull(self, factors: _Factors, residual: Tensor) -> Tensor:
        signals = {m: (signal * residual[:, None]).sum(0) for m, signal in factors.signals.items()}
        parts = [
            factors.inputs[module] @ signals[module].T * self._slopes.get(module, 1)
            if name == "weight"
            else signals[module].sum(1)
            for module, name, _ in self.parameters
        ]
        return torch.cat([part.flatten() for part in parts])

    @cached_property
    def _chunk_rows(self) -> int:
        # A trace holds the activations once for each output.
        per_output = 8 * self.network.chunk_rows // self.rows.y.shape[1]
        return min(_CHUNK_ROWS, self.network.chunk_rows, max(16, per_output))

    def _traced(self) -> Iterator[_Factors]:
        for chunk in self.rows.chunks(self._chunk_rows):
            passed, root = trace(self.network, chunk.x, self.modules), chunk.weight[0].sqrt()
            yield _Factors(
                {m: x.T.contiguous() for m, x in passed.inputs.items() if isinstance(m, Linear)},
                {m: (signal * root).mT.contiguous() for m, signal in passed.signals.items()},
                ((chunk.y - passed.prediction) * root).T,
            )


def _fill(block: Tensor, signal: Tensor, inputs: Tensor | None, pick: Tensor | None) -> None:
    if inputs is None:
        block.copy_(signal if pick is None else signal[pick])
    elif pick is None:
        torch.mul(inputs[:, None], signal, out=block.view(len(inputs), *signal.shape))
    else:
        torch.mul(inputs[pick // len(signal)], signal[pick % len(signal)], out=block)
