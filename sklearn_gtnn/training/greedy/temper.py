"""Whether a round should prefer gentle neurons.

A steep neuron always removes more of the residual at once. At a front that is progress. On a
smooth function it is a patch that tuning can't undo, and gentle neurons end ten times better.
"""

import math

# Above this loss the main features are still missing, and may be of any steepness.
_ROUGH_LOSS = 0.01
# Gentle neurons go on paying after their own round.
_GENTLE_BONUS = 1.5
_CURIOSITY, _LEAST_HOPE = 1.15, 0.02


class Temper:
    """Takes the kind of round that last gained more. Hope for the other rises while it waits."""

    def __init__(self) -> None:
        self.is_gentle = False
        self._hopes = {True: math.inf, False: math.inf}

    def learn(self, loss_before: float, loss: float) -> None:
        if loss >= _ROUGH_LOSS:
            return
        used, hopes = self.is_gentle, self._hopes
        hopes[used] = math.log(loss_before / loss) * (_GENTLE_BONUS if used else 1)
        hopes[not used] = max(hopes[not used], _LEAST_HOPE) * _CURIOSITY
        self.is_gentle = hopes[True] >= hopes[False]
