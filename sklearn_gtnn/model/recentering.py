"""Making the mean prediction on the training rows the mean target.

Early stopping, and the cap on a suspect target's pull, leave a skewed target's mean too low.
"""

import copy
from dataclasses import replace

import numpy as np
import torch

from sklearn_gtnn.nn import Network
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor
from sklearn_gtnn.preprocessing.samples import Samples
from sklearn_gtnn.preprocessing.scaling import target_fences

_MOST_ROWS = 50_000
# A target is taken for a mistake past a gap this many times as long as all before it, measured from
# the middle of the fences. A real tail thins out, but has no such gap.
_GAP = 5


@torch.no_grad()
def recentered(preprocessor: Preprocessor, network: Network, samples: Samples) -> Preprocessor:
    outputs, like, few = preprocessor.outputs, network.output.weight, samples.thinned(_MOST_ROWS)
    x = preprocessor.rows(few, 1, like.dtype, str(like.device)).x
    scaled = torch.cat([network(chunk) for chunk in x.split(network.chunk_rows)]).cpu().double()
    predicted = np.average(outputs(scaled).numpy(), 0, few.weight)
    y = samples.y if outputs.is_link else np.where(_are_mistakes(samples), predicted, samples.y)
    wanted, outputs = np.average(y, 0, samples.weight), copy.deepcopy(outputs)
    if outputs.is_link:
        outputs.center += torch.from_numpy(np.where(wanted > 0, wanted / predicted, 1)).log()
    else:
        outputs.center += torch.from_numpy(wanted - predicted) * (outputs.low < outputs.high)
    return replace(preprocessor, outputs=outputs)


def _are_mistakes(samples: Samples) -> np.ndarray:
    mistakes = np.zeros(samples.y.shape, bool)
    for output, (low, high) in enumerate(zip(*target_fences(samples), strict=True)):
        if np.isfinite(reach := (high - low) / 2):
            distances = np.abs(samples.y[:, output] - (low + reach))
            steps = np.r_[reach, np.sort(distances[distances > reach])]
            limit = steps[:-1][steps[1:] > _GAP * steps[:-1]].min(initial=np.inf)
            mistakes[:, output] = distances > limit
    return mistakes
