"""The directions of the inputs along which distance may count, each with a scale to be tuned."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sklearn_gtnn.nn import Network
from sklearn_gtnn.nn.embedding import soft_clip
from sklearn_gtnn.preprocessing.category_tables import CODE_SIZE
from sklearn_gtnn.preprocessing.groups import MOST_DIMENSIONS
from sklearn_gtnn.preprocessing.preprocessor import Preprocessor

_MEASURED_ROWS = 1000
# A scale starts at this power of the network's slope. From 0.5 to 1 it hardly matters.
_SLOPE_POWER = 0.75
# Of a wider table's features, those that move the network's outputs most are kept.
_MOST_FEATURES = 48
# A contrast is a combination of the continuous features with this share of their usual variance.
_CONTRAST_VARIANCE, _MOST_CONTRASTS = (1e-6, 0.1), 8
# Each block starts at this share of the mean scale or more, so that tuning can find it of use.
_LEAST_SCALE = 0.3


@dataclass(frozen=True)
class Directions:
    """Directions that share a scale are a block: a number, a category, or a contrast."""

    #: (inputs, directions), at their starting scales.
    basis: Tensor
    #: The block of each direction.
    blocks: Tensor
    #: Of the clipped inputs along the directions.
    covariance: Tensor
    #: The blocks of the two numbers along which the network bends most, as on a map.
    roughest: Tensor

    @property
    def n_blocks(self) -> int:
        return int(self.blocks.max()) + 1

    def projection(self, scales: Tensor) -> Tensor:
        """(inputs, dimensions): the leading principal axes of the directions at these scales."""
        each = scales[self.blocks].double()
        variances, axes = torch.linalg.eigh(self.covariance * each * each[:, None])
        count = min(int((variances > 1e-9 * variances[-1]).sum()), MOST_DIMENSIONS)
        return ((self.basis * each) @ axes.flip(1)[:, : max(count, 1)]).float()


def directions_of(network: Network, preprocessor: Preprocessor, x: Tensor) -> Directions:
    """For the network's inputs `x`. Target means are left out: they would leak the targets."""
    encoder, sources, n_inputs = preprocessor.encoder, preprocessor.sources, x.shape[1]
    x = x[:: 1 + len(x) // _MEASURED_ROWS]
    slopes, clipped = _slopes(network, x), soft_clip(x).cpu().double()
    relevance = (slopes.square().mean(0).sqrt() + 1e-12) ** _SLOPE_POWER
    # An effect's slope is that of its column, whose other features stand in for it.
    is_open = ~np.isin(range(n_inputs), encoder.effect_features)
    identity, generator = torch.eye(n_inputs).double(), torch.Generator().manual_seed(0)
    blocks, scales = [], []
    for column in encoder.indicators:
        own, levels = sources == column, identity[:, is_open & (sources == column)]
        if (count := levels.shape[1]) > CODE_SIZE:
            codes = torch.randn(count, CODE_SIZE, generator=generator, dtype=torch.float64)
            levels = levels @ normalize(codes)
        blocks.append(levels)
        scales.append(relevance[own].max())
    is_single = torch.from_numpy(is_open & ~np.isin(sources, list(encoder.indicators)))
    order = (relevance * is_single).argsort(descending=True, stable=True)
    singles = order[is_single[order]][:_MOST_FEATURES]
    is_periodic = torch.from_numpy(np.isin(singles, encoder.periodic))
    bends = slopes.std(0, correction=0)[singles] * is_periodic
    roughest = len(blocks) + bends.argsort(descending=True, stable=True)[:2]
    blocks += identity[:, singles].T[..., None]
    scales += relevance[singles]
    continuous = singles[is_periodic]
    blocks += (identity[:, continuous] @ _contrasts(clipped[:, continuous])).T[..., None]
    usual = torch.stack(scales).mean()
    scales = [scale.clamp(min=_LEAST_SCALE * usual) for scale in scales]
    scales += [usual] * (len(blocks) - len(scales))
    basis = torch.cat([block * scale for block, scale in zip(blocks, scales, strict=True)], 1)
    sizes = torch.tensor([block.shape[1] for block in blocks])
    return Directions(basis, torch.repeat_interleave(sizes), _covariance(clipped @ basis), roughest)


@torch.enable_grad()
def _slopes(network: Network, x: Tensor) -> Tensor:
    """(rows, inputs): the derivatives of the outputs' sum."""
    x = x.clone().requires_grad_()
    parts = (torch.autograd.grad(network(c).sum(), c)[0] for c in x.split(network.chunk_rows))
    return torch.cat(list(parts)).cpu().double().nan_to_num(0, 0, 0)


def _contrasts(x: Tensor) -> Tensor:
    """Columns that move together can differ in what matters, as length and width do in shape."""
    if x.shape[1] < 2:
        return x.new_zeros(x.shape[1], 0)
    variances, axes = torch.linalg.eigh(_covariance(x))
    low, high = (share * variances.mean() for share in _CONTRAST_VARIANCE)
    is_minor = (low < variances) & (variances < high)
    return (axes * (variances.mean() / variances).sqrt())[:, is_minor][:, -_MOST_CONTRASTS:]


def _covariance(x: Tensor) -> Tensor:
    return torch.atleast_2d(x.T.cov(correction=0))
