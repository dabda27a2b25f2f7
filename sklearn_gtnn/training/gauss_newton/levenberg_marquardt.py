"""Levenberg–Marquardt with variable projection."""

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.gauss_newton.jacobian import normal_equations
from sklearn_gtnn.training.gauss_newton.least_squares import output_losses, residuals, solve_output
from sklearn_gtnn.training.gauss_newton.penalty import Penalty
from sklearn_gtnn.training.rows import Rows

#: The most parameters in one dense solve. A larger network moves a random block of neurons a step.
DENSE_LIMIT = 2048

_FIRST_DAMPING = 1e-3
_ATTEMPTS = 8


class LevenbergMarquardt:
    """Damped Gauss–Newton steps on one network, which may change shape between them.

    After each trial step the output layer is solved exactly, and only then is the step judged.
    That is variable projection: it removes the narrow valleys in which output weights must
    follow their neurons.
    """

    def __init__(self, network: Network, rng: np.random.Generator) -> None:
        self.network = network
        self.rng = rng
        self.damping = _FIRST_DAMPING
        self.n_trials = 0

    @torch.no_grad()
    def start(self, rows: Rows, penalty: Penalty) -> None:
        """Set the problem that the next steps work on."""
        self.rows, self.penalty = rows, penalty
        self.damping = min(self.damping * 10, _FIRST_DAMPING)
        self.losses, self.objective = self._evaluate()

    @torch.no_grad()
    def step(self) -> float:
        """Take one step, never uphill; return the objective's relative decrease."""
        named = list(self.network.named_parameters())
        start = torch.cat([p.flatten() for _, p in named])
        ridge = torch.cat([self.penalty.ridge(name, p).flatten() for name, p in named])
        columns = self._moving_columns()
        moving = slice(None) if columns is None else columns
        curvature, descent = normal_equations(self.network, self.rows, columns)
        descent -= (ridge * start)[moving]
        diagonal = curvature.diagonal() + ridge[moving]
        metric = self._metric(diagonal, moving)
        for attempt in range(_ATTEMPTS):
            self.n_trials = attempt + 1
            curvature.diagonal().copy_(diagonal + self.damping * metric)
            factor, failed = torch.linalg.cholesky_ex(curvature)
            if not failed:
                change = torch.zeros_like(start)
                change[moving] = velocity = _solve(factor, descent)
                self._assign(start + change)
                losses, objective = self._evaluate()
                if objective < self.objective:
                    gain = self.objective - objective
                    expected = float(velocity @ (descent + self.damping * metric * velocity))
                    self._adapt_damping(gain / max(expected, 1e-300))
                    self.losses, self.objective = losses, objective
                    return gain / (objective + gain)
            self.damping = min(self.damping * 3 * 2**attempt, 1e6)
        self._assign(start)
        return 0.0

    def _metric(self, diagonal: Tensor, moving: Tensor | slice) -> Tensor:
        """The damping's weight on each parameter.

        A power of 0 (Levenberg's) freezes steep neurons, and a power of 1 (Marquardt's) lets
        faint ones leap. The output layer is linear, so it needs next to none.
        """
        metric = (diagonal + 1e-3 * diagonal.median() + 1e-30) ** 0.65
        shares = [
            diagonal.new_full([p.numel()], 1e-3 if name.startswith("output") else 1)
            for name, p in self.network.named_parameters()
        ]
        return metric * torch.cat(shares)[moving]

    def _adapt_damping(self, agreement: float) -> None:
        # Nielsen's rule: the better the linear model foretold the gain, the less damping.
        factor = max(0.2, 1 - (2 * min(agreement, 1.0) - 1) ** 3)
        self.damping = max(self.damping * factor, torch.finfo(self.rows.x.dtype).eps * 1)

    @property
    def _projects(self) -> bool:
        output = self.network.output
        return output.weight.shape[1] <= DENSE_LIMIT and output.weight.requires_grad

    def _evaluate(self) -> tuple[Tensor, float]:
        if self._projects:
            ridge = self.penalty.ridge("weight", self.network.output.weight[0]).mean(1)
            losses = solve_output(self.network, self.rows, ridge)
        else:
            losses = output_losses(residuals(self.network, self.rows), self.rows)
        return losses, float(losses.sum() + self.penalty.value(self.network))

    def _assign(self, values: Tensor) -> None:
        parameters = list(self.network.parameters())
        parts = values.split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))

    def _moving_columns(self) -> Tensor | None:
        """The parameters that this step moves, or None for all."""
        parameters = list(self.network.parameters())
        n_trainable = sum(p.numel() for p in parameters if p.requires_grad)
        if n_trainable <= DENSE_LIMIT and all(p.requires_grad for p in parameters):
            return None
        # Each neuron draws a lot for its own parameters and its outgoing weights.
        lots = {id(p): self.rng.random(p.shape) for p in parameters}
        incoming = None
        for layer in self.network.layers:
            drawn = self.rng.random(layer.width)
            for p in layer.parameters():
                lots[id(p)][:] = np.tile(drawn, p.shape[2] // layer.width)
                if incoming is not None and p.shape[1] == len(incoming) > layer.width:
                    lots[id(p)][:] = incoming[:, None]
            incoming = drawn
        lots[id(self.network.output.weight)][:] = drawn[:, None]
        order = np.concatenate([lots[id(p)].ravel() + (not p.requires_grad) for p in parameters])
        order += 1e-9 * self.rng.random(len(order))
        chosen = np.sort(np.argsort(order)[: min(n_trainable, DENSE_LIMIT)])
        return torch.as_tensor(chosen, device=self.rows.x.device)


def _solve(factor: Tensor, vector: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, vector[:, None], upper=False)
    return torch.linalg.solve_triangular(factor.T, half, upper=True)[:, 0]
