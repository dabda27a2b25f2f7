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

# More work is advised above this loss, if the last third of the work cut it by this share.
_FAR_LOSS, _STILL_GAINING = 0.05**2, 0.2


class Growth(NetworkSearch):
    #: The best network before it was tuned on the held-out rows too, if growth got that far.
    unpolished: Network | None = None
    #: Its outputs on the held-out rows before that.
    _held_out: Tensor | None = None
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
            self._held_out = split.validation.outputs_of(self.network)
        return search.polished(winner), reason

    def validation_outputs(self) -> tuple[Tensor, Rows]:
        """Once the network has been fitted to the validation rows, its outputs before that."""
        outputs, rows = super().validation_outputs()
        return outputs if self._held_out is None else self._held_out, rows

    def expected_loss(self) -> float:
        if self.split.validation is None:
            return float(self._losses.sum())
        return float(self.loss.measure(*self.validation_outputs())[0].sum())

    def adopt_projection(self, network: Network, difference: float) -> None:
        if self._held_out is not None and (rows := self.split.validation):
            self._held_out += rows.outputs_of(network) - rows.outputs_of(self.network)
        super().adopt_projection(network, difference)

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
