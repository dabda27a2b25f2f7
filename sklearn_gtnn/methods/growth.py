"""Greedy growth as a solver. A step is one round."""

import math
import warnings

from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from sklearn_gtnn.methods.greedy.halving import Contender
from sklearn_gtnn.methods.greedy.search import GreedySearch
from sklearn_gtnn.methods.search import NetworkSearch, Steps
from sklearn_gtnn.nn import Network
from sklearn_gtnn.training.pace import StopReason
from sklearn_gtnn.training.rows import Rows

# On a handful of rows, a solver's `optimism` would overstate the error, as measured on new points.
_MOST_OPTIMISM = 5
_MEASURED_ROWS = 5000
# Only a grown network holds waves that carry on, so there it may have this much more loss.
_FORECAST_ALLOWANCE = 2
# More work is advised above this loss, if the last third of the work cut it by this share.
_FAR_LOSS, _STILL_GAINING = 0.05**2, 0.2


class Growth(NetworkSearch):
    #: The best network before it was tuned on the held-out rows too, if growth got that far.
    unpolished: Network | None = None
    _advice = ""

    def steps(self) -> Steps:
        split, is_update = self.split, self.options.is_update
        search = GreedySearch(self.options, split, self.budget, self.rng)
        self.goes_on |= self.network.was_loaded
        scores, winner = [(0.0, math.inf)], None
        for contender in search.contenders(self.network if self.goes_on else None, not is_update):
            if is_best := contender.is_shown and contender.score < scores[-1][1]:
                scores.append((self.budget.spent, contender.score))
                winner = contender
            yield search.assembled(contender) if is_best else None
        assert winner is not None
        self.unpolished = search.assembled(winner)
        reason = self._why_it_ended(winner, scores)
        if split.whole and split.validation and len(winner.growers) == 1:
            self.held_out_errors = split.validation.outputs_of(self.network) - split.validation.y
        return search.polished(winner), reason

    def validation_outputs(self) -> tuple[Tensor, Rows]:
        """Once the network has been fitted to the validation rows, its outputs before that."""
        outputs, rows = super().validation_outputs()
        return outputs if self.held_out_errors is None else rows.y + self.held_out_errors, rows

    def expected_loss(self) -> float:
        if self.split.validation is None:
            return float(self._losses.sum())
        return float(self.loss.measure(*self.validation_outputs())[0].sum())

    def adopt_projection(self, network: Network, difference: float) -> None:
        if self.held_out_errors is not None and (rows := self.split.validation):
            self.held_out_errors += rows.outputs_of(network) - rows.outputs_of(self.network)
        super().adopt_projection(network, difference)

    def optimism(self) -> float:
        return 1 / _FORECAST_ALLOWANCE if self.options.forecasts else super().optimism()

    def widening(self) -> Tensor | float:
        """For each output, the factor that takes the held-out errors to the size of new ones.

        Picking the best round flatters only their excess over the training errors, so a network
        that is too small to overfit gets 1.
        """
        if not self.options.early_stopping:
            return 1.0
        network, train = self.unpolished or self.network, self.split.train.thinned(_MEASURED_ROWS)
        trained = self.loss.measure(train.outputs_of(network.to(train.x)), train)[0]
        held_out = self.loss.measure(*self.validation_outputs())[0]
        excess = (1 - trained / held_out).nan_to_num(0).clamp(min=0)
        return (1 + excess * (min(max(self.optimism(), 1), _MOST_OPTIMISM) - 1)).sqrt()

    def warn(self) -> None:
        if self._advice:
            warnings.warn(self._advice, ConvergenceWarning, stacklevel=2)

    def _why_it_ended(self, winner: Contender, scores: list[tuple[float, float]]) -> StopReason:
        budget = self.budget
        if self.options.is_update:
            return "converged"
        if winner.is_done:
            is_watched = winner.growers[0].validation is not None and not winner.is_exact
            return "early_stopping" if is_watched else "converged"
        if budget.is_short_of_time:
            return "max_time"
        earlier = min(score for spent, score in scores if spent <= 2 / 3 * budget.spent)
        loss = max(grower.best.assessment.loss for grower in winner.growers)
        if loss > _FAR_LOSS and winner.score < (1 - _STILL_GAINING) * earlier:
            self._advice = (
                f"The work budget ran out at an error of {loss**0.5:.0%} of the target's "
                f"deviation, and still falling. Raise effort (it is {self.options.effort:g})."
            )
        return "max_iter"
