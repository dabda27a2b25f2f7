"""Symmetric matrices, of which only the lower triangle is ever read.

On one CPU thread this calls SciPy's BLAS, which has a symmetric rank-k update and a quicker
Cholesky factor than torch. Its threads would fight torch's, at a third of the speed. Being
Fortran, it sees the transposes.
"""

import torch
from scipy.linalg import get_blas_funcs, get_lapack_funcs
from torch import Tensor

_BAND_ROWS = 192


def add_gram(total: Tensor, transposed: Tensor) -> None:
    """Add JᵀJ to the lower triangle of `total`; the upper one is left undefined."""
    if _suits_scipy(total):
        syrk, by_rows = get_blas_funcs("syrk", [total.numpy()]), transposed.is_contiguous()
        factor = transposed.numpy().T if by_rows else transposed.numpy()
        syrk(1.0, factor, beta=1.0, c=total.numpy().T, trans=by_rows, overwrite_c=True)
        return
    height = _BAND_ROWS if total.is_cpu else len(total)
    for start in range(0, len(total), height):
        band, stop = transposed[start : start + height], start + height
        total[start:stop, :stop].addmm_(band, transposed[:stop].T)


def gram_of(columns: Tensor) -> Tensor:
    total = columns.new_zeros(columns.shape[1], columns.shape[1])
    add_gram(total, columns.T)
    return total


def cholesky(matrix: Tensor) -> Tensor | None:
    """The lower factor, or None if the matrix isn't positive definite."""
    if _suits_scipy(matrix) and matrix.ndim == 2:
        upper, failed = get_lapack_funcs("potrf", [matrix.numpy()])(matrix.numpy().T)
        return None if failed else torch.from_numpy(upper.T)
    factor, failed = torch.linalg.cholesky_ex(matrix)
    return None if failed.any() else factor


def factorize(gram: Tensor, ridge: Tensor | float = 0.0) -> Tensor:
    """The Cholesky factor of a Gram matrix, lifted past its rounding error."""
    precision, lifted = torch.finfo(gram.dtype), gram.clone()
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    lift = 8 * precision.eps * (diagonal + precision.eps)
    for _ in range(8):
        lifted.diagonal(dim1=-2, dim2=-1).copy_(diagonal + lift + ridge)
        if (factor := cholesky(lifted)) is not None:
            return factor
        lift = lift * 30
    # Only a matrix that has overflowed gets here, and whatever is solved with it is rejected.
    return torch.full_like(gram, torch.nan)


def solve(factor: Tensor, right: Tensor) -> Tensor:
    """As `torch.cholesky_solve`, without its copy of the factor."""
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)


def _suits_scipy(matrix: Tensor) -> bool:
    return matrix.is_cpu and torch.get_num_threads() == 1
