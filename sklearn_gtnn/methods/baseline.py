"""A loss that can be reached without any training."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from sklearn_gtnn.preprocessing.groups import replicate_codes
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import standardized

# The loss is estimated on this many rows.
_MOST_ROWS = 500


def nearest_neighbour_loss(samples: Samples) -> float:
    """Of predicting a row by the nearest one with other inputs, in variances of the target."""
    distinct = samples.take(np.unique(replicate_codes(samples.x), return_index=True)[1])
    if len(distinct) < 2:
        return np.inf
    x, y = (standardized(values, distinct.weight) for values in (distinct.x, distinct.y))
    some = slice(_MOST_ROWS)  # in the order of their hashes, which is random
    # A row's very nearest is itself.
    nearest = NearestNeighbors(algorithm="brute").fit(x).kneighbors(x[some], 2)[1][:, 1]
    return float(np.average(np.square(y[some] - y[nearest]).mean(1), weights=distinct.weight[some]))
