"""Checking that a model's parts fit together, as those of an edited file may not.

Accidental damage never gets this far, since the archive has a checksum for each array.
"""

from typing import Any

import numpy as np
import torch

from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.nn import SparseNetwork


def check_finite(value: Any, name: str) -> None:
    """Every array in a state. Only a summary's cells may be missing."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else ((name, v) for v in value):
            check_finite(item, key)
    elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
        is_missing = np.isnan(value) & (name == "cells")
        if not (np.isfinite(value) | is_missing).all():
            raise ValueError(f"its {name} should be finite, and holds NaN or infinity.")


@torch.no_grad()
def check_consistency(model: Model, n_names: int | None) -> None:
    """`n_names` is the number of column names, if there are any."""
    preprocessor, summary = model.preprocessor, model.summary
    n_columns = len(preprocessor.encoder.schema.readers)
    if isinstance(model.network, SparseNetwork):
        _check_positions(model.network)
    if summary and not ((summary.shares >= 0).all() and np.isclose(summary.shares.sum(), 1)):
        raise ValueError("the shares of its summary's means don't sum to 1.")
    scalers = preprocessor.inputs, preprocessor.outputs
    if n_names not in (None, n_columns) or any((each.scale <= 0).any() for each in scalers):
        raise ValueError("its columns, their names and their scales don't agree.")
    # Arrays whose sizes don't fit together raise an error here, and not at the first prediction.
    model.mean_and_std(torch.full((1, n_columns), torch.nan, dtype=torch.float64), True)


def _check_positions(network: SparseNetwork) -> None:
    """A term, or a product, reads only the nodes of earlier stages."""
    shape, (nodes, terms) = network.architecture, network.positions
    firsts = torch.tensor([0] + [s.nodes.start for s in shape.stages for _ in range(s.width)])
    is_sound = (
        all((each >= 0).all() for each in network.buffers())
        and (terms < shape.matrix_shape[1]).all()
        and (nodes < firsts[shape.owners()[terms]]).all()
        and (network.pairs < firsts[shape.product_nodes()]).all()
        and network.positions.unique(dim=1).shape == network.positions.shape
    )
    if not is_sound:
        raise ValueError("the positions of its weights aren't those of a network.")
