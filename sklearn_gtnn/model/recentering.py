"""Making the mean prediction on the training rows the mean target.

Mini-batches and early stopping leave the intercept a little off its least-squares value.
"""

import copy
from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples


@torch.no_grad()
def predictions_of(preprocessor: Preprocessor, network: Network, samples: Samples) -> np.ndarray:
    like = network.output.weight
    x = preprocessor.rows(samples, 1, like.dtype, str(like.device)).x
    scaled = torch.cat([network(part) for part in x.split(network.chunk_rows)]).cpu().double()
    return preprocessor.outputs(scaled).numpy()


def recentered(
    preprocessor: Preprocessor, samples: Samples, predictions: np.ndarray
) -> Preprocessor:
    wanted, predicted = (np.average(each, 0, samples.weight) for each in (samples.y, predictions))
    outputs = copy.deepcopy(preprocessor.outputs)
    if outputs.is_link:
        outputs.center += torch.from_numpy(np.where(wanted > 0, wanted / predicted, 1)).log()
    else:
        outputs.center += torch.from_numpy(wanted - predicted) * (outputs.low < outputs.high)
    return replace(preprocessor, outputs=outputs)
