"""Whether known derivatives contradict the values, as they do when they are in other units.

Two things must both hold. The derivatives raise the leave-one-out error, which noisy ones do too.
And they depart systematically from the slopes of a fit to the values alone, which right ones do
too where the values are too few to show the function.
"""

import numpy as np
import torch

from sklearn_gtnn.learners.random_features.members import Member
from sklearn_gtnn.linalg import TINY_32
from sklearn_gtnn.model.posterior import slopes_along
from sklearn_gtnn.training.rows import Rows

# Derivatives are harmful if they raise the leave-one-out error by this factor. Right ones can raise
# it 3 or 4 times, on a dozen rows of a function with a kink or a front.
_HARM = 5


@torch.no_grad()
def contradictions(rows: Rows, with_derivatives: Member, values_only: Member) -> list[Warning]:
    """A warning, or nothing."""
    if not (harm := (with_derivatives.loss / (values_only.loss + TINY_32)) ** 0.5) > _HARM:
        return []
    assert rows.gradient is not None
    systematic = total = 0.0
    for axis in range(rows.x.shape[1]):
        slopes = slopes_along(values_only.network, rows.x, torch.tensor([axis])).T.numpy()
        for given, found in zip(rows.gradient[..., axis].T.numpy(), slopes, strict=True):
            is_known = np.isfinite(given)
            # A wrong unit or sign shows as a line through the differences, and noise doesn't.
            difference, design = (given - found)[is_known], np.vander(found[is_known], 2)
            trend = design @ np.linalg.lstsq(design, difference, rcond=None)[0]
            systematic += (len(trend) > 4) * trend @ trend
            total += difference @ difference
    message = (
        f"y_gradient contradicts y: the leave-one-out error is {harm:,.0f} times as large with it "
        "as without. It must hold the derivatives of y by X as this estimator gets them, so after "
        "any scaler in a Pipeline."
    )
    return [UserWarning(message)] if systematic > total / 2 else []
