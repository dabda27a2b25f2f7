"""Greedy choice of columns to add to a least-squares fit, and of columns to drop from one."""

import torch
from torch import Tensor

from sklearn_gtnn.training.gauss_newton.matrices import factorize, gram_of


class Basis:
    """Columns that a fit already has, and the residual (rows, targets) that they leave."""

    def __init__(self, columns: Tensor, residual: Tensor, ridge: float) -> None:
        self.columns, self.ridge = columns, ridge
        self.factor = factorize(gram_of(columns), ridge)
        self.coefficients = torch.cholesky_solve(columns.T @ residual, self.factor)
        self.residual = residual - columns @ self.coefficients

    def select(
        self, candidates: Tensor, prices: Tensor, sizes: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """Orthogonal least squares: the picks in order, and the worth of each after the earlier.

        Its worth is the fall in the sum of squares, less its penalty in `prices`, over its number
        of neurons in `sizes`.
        """
        known = torch.linalg.solve_triangular(self.factor, self.columns.T @ candidates, upper=False)
        squares, precision = candidates.square().sum(0), torch.finfo(candidates.dtype)
        floor = self.ridge + 1e3 * precision.eps * squares + precision.tiny
        norms = (squares - known.square().sum(0)).clamp(min=0) + floor
        correlations = candidates.T @ self.residual
        picks, gains, prices = [], [], prices.clone()
        for _ in range(min(count, candidates.shape[1])):
            worth = ((correlations.square().sum(1) / norms).nan_to_num(0, 0) - prices) / sizes
            pick = int(worth.argmax())
            picks.append(pick)
            gains.append(worth[pick])
            prices[pick] = torch.inf
            length = norms[pick].sqrt()
            overlap = (candidates.T @ candidates[:, pick] - known.T @ known[:, pick]) / length
            correlations = correlations - overlap[:, None] * (correlations[pick] / length)
            norms = torch.maximum(norms - overlap.square(), floor)
            known = torch.cat([known, overlap[None]])
        return torch.tensor(picks, device=candidates.device), torch.stack(gains)


def eliminate(
    grams: Tensor, weights: Tensor, ridge: float, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Drop the columns that several fits miss least, and let the others make up for them.

    `grams` is (fits or 1, columns, columns) and `weights` (fits, columns); the last column, the
    bias, stays. Returns the dropped columns in order, the rise in squares of each, and the new
    weights. This is Hassibi and Stork's optimal brain surgeon.
    """
    inverse = torch.cholesky_inverse(factorize(grams, ridge))
    weights, dropped, rises = weights.clone(), list[int](), []
    for _ in range(count):
        diagonal = inverse.diagonal(dim1=1, dim2=2).clamp(min=torch.finfo(grams.dtype).tiny)
        rise = (weights.square() / diagonal).sum(0)[:-1].nan_to_num()
        rise[dropped] = torch.inf
        column = int(rise.argmin())
        dropped.append(column)
        rises.append(rise[column])
        share = inverse[:, column] / diagonal[:, column, None]
        weights -= weights[:, column, None] * share
        inverse.baddbmm_(share[:, :, None], inverse[:, column, None].clone(), alpha=-1)
    return torch.tensor(dropped, device=grams.device), torch.stack(rises), weights
