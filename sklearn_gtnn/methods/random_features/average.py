"""The mean of several fitted layers, with its leave-one-out errors and its posterior."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sklearn_gtnn.methods.random_features.fitting import MOST_WIDTH, POSTERIOR_ROWS, Member, Task
from sklearn_gtnn.methods.random_features.layer import drawn_layer
from sklearn_gtnn.methods.random_features.scales import Scales
from sklearn_gtnn.model.local_noise import PREDICTION, Profile, noise_factors
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.network import packed

# A network of up to so many parameters has a small file, with so many numbers for its posterior.
_SMALL_NETWORK, _SMALL_POSTERIOR = 400, 4000


@dataclass(frozen=True)
class Fit:
    """On the CPU, in float64. The members have one width, and the best comes first."""

    task: Task
    members: list[Member]
    #: A narrower network that stands in for the members, and its mean squared difference from them.
    imitation: Network | None = None
    imitation_loss: float = 0.0

    @cached_property
    def network(self) -> Network:
        return self.imitation or packed(
            [each.layer.network(Scales.of(each.vector), each.weights) for each in self.members]
        )

    @cached_property
    def errors(self) -> Tensor:
        """(points, outputs): each point's error with it left out.

        The scales saw the point too. Leaving it out of them divides each member's weight by the
        likelihood that it gave the point, as in importance-sampled cross-validation.
        """
        errors, variances = self._each("errors"), self._each("variances").clamp(min=1e-300)
        surprises = (errors.square() / variances + variances.log()).mean(2, keepdim=True) / 2
        return (surprises.nan_to_num().softmax(0) * errors).sum(0)

    @cached_property
    def weight(self) -> Tensor:
        """Of the points, summing to 1."""
        weight = self.task.rows.weight[0, :, 0].cpu().double()[self.members[0].points]
        return weight / weight.sum()

    @cached_property
    def left_out_shifts(self) -> Tensor:
        """(rows, outputs): how far a row's prediction moves if it is left out; 0 if not fitted."""
        shifts = self.errors.new_zeros(self.task.rows.y.shape)
        shifts[self.members[0].points] = self._each("residuals").mean(0) - self.errors
        return shifts

    @property
    def loss(self) -> float:
        """The leave-one-out estimate."""
        own = (self.weight @ self.errors.square()).sum().nan_to_num(math.inf)
        return float(own) + self.imitation_loss

    def uncertainty(self, inflation: float) -> Uncertainty | None:
        """Its own posterior and noise, widened as the leave-one-out errors ask. None on many rows.

        A small network gets the posterior of one narrow layer, if that is wide enough for its rows.
        """
        best, task = self.members[0], self.task
        n_known, shape = len(best.observations), best.layer.shape
        if not len(task.rows) == len(best.points) <= POSTERIOR_ROWS or n_known > MOST_WIDTH:
            return None
        doubts, noises, widening = self._variances(inflation)
        if self.network.n_params > _SMALL_NETWORK:
            posterior = self._posterior(widening, torch.float64)
        else:
            width = _SMALL_POSTERIOR // (n_known + shape.n_params // shape.widths[0])
            if width < 2 * n_known:
                return None
            narrow = task.solve(task.layer(width, 0), best.vector, best)
            # It is scaled to leave as much doubt about a left-out row as the wide layers do.
            ratios = (doubts / (narrow.variances - narrow.noises)).nan_to_num(0, 0).median(0).values
            posterior = Fit(task, [narrow])._posterior(ratios.abs(), torch.float32)
        outputs = (task.rows.y.cpu() - best.residuals).numpy()
        tilt = self._tilt(outputs)
        noise = self.weight.numpy() @ (noises.numpy() / noise_factors(tilt, outputs, outputs) ** 2)
        return Uncertainty(
            noise=np.sqrt(noise),
            spread=widening.numpy() if len(self.members) > 1 and not self.imitation else None,
            misfit=np.full_like(noise, (self.imitation_loss / len(noise)) ** 0.5),
            profiles=tilt,
            posterior=posterior,
        )

    def deviations(self, inflation: float) -> Tensor:
        """(points, outputs): the std that the finished model expects of the `errors`."""
        doubts, noises, _ = self._variances(inflation)
        return (doubts + noises + self.imitation_loss / doubts.shape[1]).sqrt()

    def _variances(self, inflation: float) -> tuple[Tensor, Tensor, Tensor]:
        """The doubt and the noise at each point when it is left out, and the doubt's factor."""
        variances, noises = self._each("variances").mean(0), self._each("noises").mean(0)
        excess = (self.errors.square() / variances).nan_to_num(0, 0).mean(0).clamp(min=1)
        # Members that disagree add their spread to the doubt, which a lone member can't show.
        widening = excess.sqrt() * inflation**2 * (1 + 1 / len(self.members))
        return (variances - noises).clamp(min=0) * widening, noises * excess, widening

    def _tilt(self, outputs: np.ndarray) -> tuple[Profile, ...]:
        """How the noise of a logarithm changes over the range of these outputs."""
        if not self.task.log_unit:
            return ()
        tilt = np.mean([Scales.of(member.vector).tilt for member in self.members])
        knots = np.array([outputs.min(), outputs.max()])
        return (Profile(0, PREDICTION, knots, -tilt * self.task.log_unit * knots),)

    def _posterior(self, widening: Tensor, precision: torch.dtype) -> Posterior:
        best, task, signals = self.members[0], self.task, self._each("signals")
        scales, known = np.stack([member.vector for member in self.members]), best.observations
        layer = drawn_layer(best.layer.shape, task.seed, scales, task.steepest).to(precision)
        shares = (signals / signals.sum(0)).nan_to_num(1 / len(signals)).mean(1)
        amplitudes, noise = (signals.mean(0) * widening).sqrt(), self._each("relative_noise")
        return Posterior.given(layer, known.x, noise, amplitudes, shares, known.slopes_at)

    def _each(self, name: str) -> Tensor:
        return torch.stack([getattr(member, name) for member in self.members])
