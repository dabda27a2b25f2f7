"""The output layer, which is linear, solved exactly."""

from collections.abc import Iterable

import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.jacobian import add_gram
from sklearn_gtnn.training.rows import Rows

# Up to this many feature values are kept between the two passes; more are computed again.
_KEPT_NUMBERS = 2**23


@torch.no_grad()
def residuals(network: Network, rows: Rows) -> Tensor:
    """y - prediction, (rows, outputs)."""
    return torch.cat([chunk.y - network(chunk.x) for chunk in rows.chunks(network.chunk_rows // 4)])


def output_losses(residual: Tensor, rows: Rows) -> Tensor:
    """The weighted mean squared error of each output."""
    return (rows.weight[0] * residual.square()).sum(0)


def with_bias(features: Tensor) -> Tensor:
    return torch.cat([features, torch.ones_like(features[:, :1])], 1)


def factorize(gram: Tensor, ridge: Tensor | float = 0.0) -> Tensor:
    """The Cholesky factor of a Gram matrix's lower triangle, lifted past its rounding error."""
    precision = torch.finfo(gram.dtype)
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    lift = 8 * precision.eps * (diagonal + precision.eps)
    for _ in range(8):
        factor, failed = torch.linalg.cholesky_ex(gram + torch.diag_embed(lift + ridge))
        if not failed.any():
            break
        lift = lift * 30
    return factor


@torch.no_grad()
def solve_output(network: Network, rows: Rows, ridge: Tensor | float = 0.0) -> Tensor:
    """Minimise the error plus Σ ridge·weight² over the output layer; return each output's error."""
    output = network.output

    def weighted_chunks() -> Iterable[tuple[Tensor, Tensor]]:
        for chunk in rows.chunks(network.chunk_rows // 4):
            x, root = chunk.x[None], chunk.weight[0].sqrt()
            features = network.features(x)[0]
            if output.bias is not None:
                features = with_bias(features)
            target = chunk.y if network.skip is None else chunk.y - network.skip(x)[0]
            yield features * root, target * root

    width = output.weight.shape[1]
    weights = torch.cat([parameter[0] for parameter in output.parameters()])
    kept = list(weighted_chunks()) if len(rows) * width <= _KEPT_NUMBERS else None
    penalty = weights.new_zeros(len(weights))
    penalty[:width] = ridge
    # Solving for the change, from the residual, keeps the digits that earlier solves found.
    gram, descent = weights.new_zeros(len(weights), len(weights)), -penalty[:, None] * weights
    for features, target in kept or weighted_chunks():
        add_gram(gram, features.T)
        descent += features.T @ (target - features @ weights)
    weights += torch.cholesky_solve(descent, factorize(gram, penalty))
    for parameter, values in zip(output.parameters(), weights.split(width), strict=True):
        parameter[0] = values
    errors = [(target - f @ weights).square().sum(0) for f, target in kept or weighted_chunks()]
    return torch.stack(errors).sum(0)
