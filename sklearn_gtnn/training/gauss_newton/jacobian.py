"""The Jacobian of a network's outputs by its parameters, from one backward pass per output.

Rows don't interact, so the gradient of the summed output by a linear map's output holds each
row's own signal. That signal times the map's input is the map's block of the Jacobian.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from scipy.linalg import blas
from torch import Tensor, nn

from sklearn_gtnn.nn import Constant, Linear, Network
from sklearn_gtnn.training.rows import Rows

_CHUNK_ROWS = 1024
_BAND_ROWS = 192


@dataclass(frozen=True)
class Trace:
    """One member's pass: `inputs[module]` is (rows, n), `signals[module]` (outputs, rows, n)."""

    prediction: Tensor
    inputs: dict[nn.Module, Tensor]
    signals: dict[nn.Module, Tensor]


def owners(network: Network) -> list[nn.Module]:
    """The modules that hold parameters, in the order of `network.parameters()`."""
    return [module for module in network.modules() if isinstance(module, Linear | Constant)]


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


def jacobians(
    network: Network, rows: Rows, columns: Tensor | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield Jᵀ (parameters, rows) and the residuals, for each chunk of rows and each output.

    Both are scaled by the root of the rows' weights. `columns`, sorted, picks some parameters.
    The same buffer is yielded each time.
    """
    modules = owners(network)
    parameters = [(module, name, p) for module in modules for name, p in module.named_parameters()]
    sizes = [parameter.numel() for _, _, parameter in parameters]
    picks: list[Tensor | None] = [None] * len(sizes)
    if columns is not None:
        starts = columns.new_tensor([0, *sizes]).cumsum(0)
        sizes = torch.searchsorted(columns, starts).diff().tolist()
        picks = [part - start for part, start in zip(columns.split(sizes), starts, strict=False)]
    chunk_rows = min(_CHUNK_ROWS, network.chunk_rows, len(rows))
    buffer = rows.x.new_empty(sum(sizes) * chunk_rows)
    for chunk in rows.chunks(chunk_rows):
        passed = trace(network, chunk.x, modules)
        root = chunk.weight[0].sqrt()
        residuals = (chunk.y - passed.prediction) * root
        transposed = buffer[: sum(sizes) * len(chunk)].view(-1, len(chunk))
        for output, residual in enumerate(residuals.T):
            signals = {m: (passed.signals[m][output] * root).T.contiguous() for m in modules}
            blocks = transposed.split(sizes)
            for (module, name, _), block, pick in zip(parameters, blocks, picks, strict=True):
                inputs = passed.inputs[module].T.contiguous() if name == "weight" else None
                _fill(block, signals[module], inputs, pick)
            yield transposed, residual.contiguous()


def _fill(block: Tensor, signal: Tensor, inputs: Tensor | None, pick: Tensor | None) -> None:
    if inputs is None:
        block.copy_(signal if pick is None else signal[pick])
    elif pick is None:
        torch.mul(inputs[:, None], signal, out=block.view(len(inputs), *signal.shape))
    else:
        torch.mul(inputs[pick // len(signal)], signal[pick % len(signal)], out=block)


def add_gram(total: Tensor, transposed: Tensor) -> None:
    """Add JᵀJ to the lower triangle of `total`; the upper one is left undefined."""
    if total.is_cpu and torch.get_num_threads() == 1:
        # torch has no symmetric rank-k update. BLAS, being Fortran, sees the transposes.
        syrk = blas.dsyrk if total.dtype == torch.float64 else blas.ssyrk
        by_rows = transposed.is_contiguous()
        factor = transposed.numpy().T if by_rows else transposed.numpy()
        syrk(1.0, factor, beta=1.0, c=total.numpy().T, trans=by_rows, overwrite_c=True)
        return
    # SciPy's threads would fight torch's, at a third of the speed, so this goes by bands.
    height = _BAND_ROWS if total.is_cpu else len(total)
    for start in range(0, len(total), height):
        band, stop = transposed[start : start + height], start + height
        total[start:stop, :stop].addmm_(band, transposed[:stop].T)


def normal_equations(
    network: Network, rows: Rows, columns: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The lower triangle of JᵀWJ, and JᵀW(y - prediction)."""
    size = sum(p.numel() for p in network.parameters()) if columns is None else len(columns)
    curvature, descent = rows.x.new_zeros(size, size), rows.x.new_zeros(size)
    for transposed, residual in jacobians(network, rows, columns):
        add_gram(curvature, transposed)
        descent.addmv_(transposed, residual)
    return curvature, descent
