"""Removing and adding single weights, by the Gauss–Newton model of the loss."""

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.sparse.jacobian import SparseJacobian
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import damping_metric
from sklearn_gtnn.training.gauss_newton.matrices import factorize, gram_of

#: So many of the missing weights, those with the steepest descent, are scored exactly.
CANDIDATES = 400
# JᵀJ is lifted by this many of its rounding errors.
_ROUNDINGS = 100


@torch.no_grad()
def pruned(
    network: SparseNetwork, jacobian: SparseJacobian, size: int, damping: float
) -> SparseNetwork:
    """Hassibi and Stork's optimal brain surgeon: the weights that stay make up for each removal.

    A node's last outgoing weight takes the node's own weights with it, so its rise in loss is
    divided among all that it frees.
    """
    curvature = jacobian.normal_equations()[0]
    factor = factorize(curvature.double(), _ridge(curvature.diagonal(), damping).double())
    inverse, weights = torch.cholesky_inverse(factor).numpy(), network.weights.double().numpy()
    if not np.isfinite(inverse).all():  # the network overflowed, so go by the weights' sizes
        inverse = np.eye(len(weights))
    nodes, owners = network.positions[0].numpy(), network.architecture.owners().numpy()
    owners, n_nodes = owners[network.positions[1]], owners.max() + 1
    weights, diagonal, is_kept = weights.copy(), inverse.diagonal().copy(), nodes >= 0
    # The inverse without the removed weights is `inverse - updatesᵀ·updates`.
    updates = np.zeros((max(len(weights) - size, 0), len(weights)))
    for count, update in enumerate(updates):
        if (excess := is_kept.sum() - size) <= 0:
            break
        is_last = np.bincount(nodes[is_kept], minlength=n_nodes)[nodes] == 1
        freed = 1 + is_last * np.bincount(owners[is_kept], minlength=n_nodes)[nodes]
        rises = weights**2 / diagonal.clip(1e-100) / freed.clip(max=excess)
        index = np.flatnonzero(is_kept)[rises[is_kept].argmin()]
        column = inverse[index] - updates[:count, index] @ updates[:count]
        if column[index] > 0:  # which rounding can undo
            weights -= weights[index] / column[index] * column
            update[:] = column / np.sqrt(column[index])
            diagonal -= update**2
        is_kept[index] = False
        if is_last[index]:
            is_kept[owners == nodes[index]] = False
    kept = network.weights.new_tensor(weights[is_kept])
    return network.with_weights(kept, network.positions[:, torch.from_numpy(is_kept)]).compacted()


@torch.no_grad()
def regrown(
    network: SparseNetwork, jacobian: SparseJacobian, count: int, damping: float
) -> SparseNetwork:
    """With up to `count` more weights, at 0. They are picked by orthogonal least squares."""
    is_missing = network.architecture.possible_weights()
    is_missing[network.positions[0], network.positions[1]] = False
    gains = jacobian.descents(jacobian.residual).square() / jacobian.curvatures()
    gains = gains.nan_to_num(0, 0) * is_missing
    if not (n_useful := int((gains > 0).sum())):
        return network
    best = gains.flatten().topk(min(CANDIDATES, n_useful)).indices
    positions = torch.stack([best // gains.shape[1], best % gains.shape[1]])
    own, new = jacobian.columns(network.positions), jacobian.columns(positions)
    picks = _selected(own, new, jacobian.residual, min(count, len(best)), damping)
    return network.with_weights(
        torch.cat([network.weights, network.weights.new_zeros(len(picks))]),
        torch.cat([network.positions, positions[:, picks]], 1),
    )


def _selected(own: Tensor, new: Tensor, residual: Tensor, count: int, damping: float) -> list[int]:
    """The `new` columns (weights, rows) that best fit what the `own` ones and each other leave."""
    curvature, squares = gram_of(own.T), new.square().sum(1)
    factor = factorize(curvature, _ridge(curvature.diagonal(), damping))
    known = torch.linalg.solve_triangular(
        factor, own @ torch.cat([new, residual[None]]).T, upper=False
    )
    known, fitted = known[:, :-1], known[:, -1]
    descents, floor = new @ residual - known.T @ fitted, _ridge(squares, damping)
    picks: list[int] = []
    norms = (squares - known.square().sum(0)).clamp(min=0) + floor
    for _ in range(count):
        gains = (descents.square() / norms).nan_to_num(0, 0)
        gains[picks] = -1
        picks.append(pick := int(gains.argmax()))
        overlap = (new @ new[pick] - known.T @ known[:, pick]) / norms[pick].sqrt()
        descents = descents - overlap * descents[pick] / norms[pick].sqrt()
        norms = torch.maximum(norms - overlap.square(), floor)
        known = torch.cat([known, overlap[None]])
    return picks


def _ridge(diagonal: Tensor, damping: float) -> Tensor:
    """Damping keeps the weights' changes within the reach of the quadratic model."""
    rounding = _ROUNDINGS * torch.finfo(diagonal.dtype).eps
    return damping * damping_metric(diagonal) + rounding * diagonal
