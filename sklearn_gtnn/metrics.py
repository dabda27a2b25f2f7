"""The paper's error measure, and its scorer."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import make_scorer, mean_squared_error

__all__ = ["neg_relative_l2_scorer", "relative_l2_error"]


def relative_l2_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The relative ℓ² error ‖y_pred - y_true‖ / ‖y_true‖ (equation 4.4), over all outputs.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Targets and predictions.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the squared terms.

    Returns
    -------
    float
        0 is exact, and 1 is the error of predicting zero.

    Examples
    --------
    >>> relative_l2_error([3, 4], [3, 3])
    0.2
    """
    error = mean_squared_error(y_true, y_pred, sample_weight=sample_weight)
    size = mean_squared_error(y_true, np.zeros(np.shape(y_true)), sample_weight=sample_weight)
    if size == 0:
        raise ValueError("The relative error is undefined, because y_true is all zero.")
    return float(np.sqrt(error / size))


#: `relative_l2_error`, negated so that greater is better, for `scoring=`.
neg_relative_l2_scorer = make_scorer(relative_l2_error, greater_is_better=False)
