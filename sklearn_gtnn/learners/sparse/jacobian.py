"""The Jacobian of a sparse network, and Levenberg–Marquardt with it."""

import torch
from torch import Tensor

from sklearn_gtnn.linalg import add_gram
from sklearn_gtnn.nn.sparse import SparseNetwork
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import DENSE_LIMIT, LevenbergMarquardt
from sklearn_gtnn.training.rows import Rows

_CHUNK_ROWS = 512


class SparseJacobian:
    """A weight's column is its node's values times its term's signals, as is a missing weight's.

    `rows` come from `Descent`, and each is scaled by the root of its weight.
    """

    is_fixed = True

    def __init__(self, network: SparseNetwork, rows: Rows) -> None:
        root, self.positions = rows.weight[0].sqrt(), network.positions
        with torch.enable_grad():
            nodes, terms = network.nodes_and_terms(rows.x)
            signals = torch.autograd.grad(terms[-1], terms, root, materialize_grads=True)
        #: (nodes, rows), (terms, rows) and (rows,).
        self.nodes = nodes.detach().T.contiguous()
        self.signals = torch.cat([signal.T for signal in signals])
        self.residual = ((rows.y - terms[-1].detach()) * root).sum(1)

    def columns(self, positions: Tensor, rows: slice = slice(None)) -> Tensor:
        """Transposed: (weights, rows)."""
        values = self.nodes[:, rows].index_select(0, positions[0])
        return values.mul_(self.signals[:, rows].index_select(0, positions[1]))

    def normal_equations(self, columns: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The lower triangle of JᵀJ, and Jᵀ·residual. `columns` picks some of the weights."""
        positions = self.positions if columns is None else self.positions[:, columns]
        curvature = self.nodes.new_zeros(positions.shape[1], positions.shape[1])
        for start in range(0, len(self.residual), _CHUNK_ROWS):
            add_gram(curvature, self.columns(positions, slice(start, start + _CHUNK_ROWS)))
        return curvature, self.descents(self.residual)[*positions]

    def pull(self, residual: Tensor) -> Tensor:
        """Jᵀ·residual, for a scaled residual (rows, outputs)."""
        return self.descents(residual.sum(1))[self.positions[0], self.positions[1]]

    def descents(self, residual: Tensor) -> Tensor:
        """Jᵀ·residual for a weight at every position, (nodes, terms)."""
        return self.nodes @ (self.signals * residual).T

    def curvatures(self) -> Tensor:
        """The diagonal of JᵀJ for a weight at every position, (nodes, terms)."""
        return self.nodes.square() @ self.signals.square().T


class SparseLevenbergMarquardt(LevenbergMarquardt):
    """All weights move together, those of the outputs too."""

    jacobian_class = SparseJacobian

    @property
    def _projects(self) -> bool:
        return False

    def _moving_columns(self) -> Tensor | None:
        size = self.network.architecture.n_params
        return (
            None if size <= DENSE_LIMIT else torch.tensor(self.rng.permutation(size)[:DENSE_LIMIT])
        )
