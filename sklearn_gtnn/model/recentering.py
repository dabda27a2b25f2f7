"""Making the mean prediction on the training rows the mean target.

Early stopping, and the cap on a suspect target's pull, leave a skewed target's mean too low.
"""

import copy
import warnings
from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples

_MOST_ROWS = 50_000


def recentered(preprocessor: Preprocessor, network: Network, samples: Samples) -> Preprocessor:
    outputs, like, few = preprocessor.outputs, network.output.weight, samples.thinned(_MOST_ROWS)
    x = preprocessor.rows(few, 1, like.dtype, str(like.device)).x
    with torch.no_grad():
        scaled = torch.cat([network(part) for part in x.split(network.chunk_rows)]).cpu().double()
    predicted = np.average(outputs(scaled).numpy(), 0, few.weight)
    y = samples.y
    wanted, outputs = np.average(y, 0, samples.weight), copy.deepcopy(outputs)
    if outputs.is_link:
        outputs.center += torch.from_numpy(np.where(wanted > 0, wanted / predicted, 1)).log()
    else:
        outputs.center += torch.from_numpy(wanted - predicted) * (outputs.low < outputs.high)
    return replace(preprocessor, outputs=outputs)
