"""Checking that a model's parts fit together, as those of a damaged file may not."""

from typing import Any

import numpy as np
import torch

from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.model.posterior import Posterior
from sklearn_gtnn.model.summary import Summary
from sklearn_gtnn.model.uncertainty import Uncertainty
from sklearn_gtnn.nn import Neighbors, Network, SparseNetwork
from sklearn_gtnn.preprocessing.calendar import PARTS
from sklearn_gtnn.storage.format_2_uncertainty import Format2Uncertainty, last_features


def check_consistency(model: Model, n_names: int | None) -> None:
    """`n_names` is the number of column names, if there are any."""
    preprocessor, shape = model.preprocessor, model.network.architecture
    encoder, inputs, outputs = preprocessor.encoder, preprocessor.inputs, preprocessor.outputs
    readers, n_features, n_outputs = encoder.schema.readers, len(encoder.sources), shape.n_outputs
    for name, values in inputs.named_buffers():
        size = shape.n_inputs - n_features if name == "flagged" else n_features
        _check(f"the inputs' {name}", values, (size,))
    for name, values in outputs.named_buffers():
        leading = {"limits": (2,), "steps": (3, values[0].numel() // n_outputs)}.get(name, ())
        _check(f"the outputs' {name}", values, (*leading, n_outputs))
    for name, weight in model.network.named_parameters():
        _check(name, weight.detach().cpu(), weight.shape)
    for effect in encoder.effects:
        _check(f"the effects of column {effect.column}", effect.table)
    by_level = [(effect.column, effect.table) for effect in encoder.effects if not effect.part]
    for column, table in (*by_level, *encoder.indicators.items()):
        n_levels = len(getattr(readers[column], "levels", ()))
        _check(f"the table of column {column}", table, (n_levels + 1, table.shape[1]))
    _check("the columns' ranges", encoder.ranges, (2, len(readers) + 1))
    if folds := model.record.folds:
        _check("the folds", [folds.starts, folds.lengths])
    _check("the dates' spans", np.reshape([*encoder.spans.values(), *encoder.cycles], (-1, 2)))
    if preprocessor.trend_range is not None:
        _check("the trends' range", preprocessor.trend_range, (2, shape.n_inputs))
    _check("the unknowns' shifts", model.unknowns.shifts, (len(readers), n_outputs))
    _check("the unknowns' deviations", model.unknowns.deviations, (len(readers), n_outputs))
    if model.unknowns.importances is not None:
        _check("the importances", model.unknowns.importances, (len(readers),))
    if isinstance(model.network, SparseNetwork):
        _check_positions(model.network)
    if model.network.neighbors is not None:
        _check_neighbors(model.network.neighbors, shape.n_inputs, n_outputs)
    _check_uncertainty(model.uncertainty, model.network)
    if (oob := model.record.out_of_bag) and oob.rows is not None:
        _check("the out-of-bag rows", oob.rows)
        _check("the out-of-bag predictions", oob.predictions, (len(oob.rows), n_outputs))
        if oob.deviations is not None:
            _check("the out-of-bag deviations", oob.deviations, (len(oob.rows), n_outputs))
    if model.summary is not None:
        _check_summary(model.summary, len(readers))
    is_sound = (
        n_names in (None, len(readers))
        and {*encoder.indicators} == {*encoder.schema.columns("category")} - {*encoder.ignored}
        and all(effect.part in (None, *PARTS) for effect in encoder.effects)
        and sorted(outputs.ranks) in ([], [*range(n_outputs)])
        and all(
            p.output < n_outputs and p.feature < shape.n_inputs for p in model.uncertainty.profiles
        )
        and (outputs.steps is None or (outputs.steps[0] < outputs.steps[1]).all())
        and all(0 <= column < n_features for column in inputs.flagged.tolist())
        and all((s.scale > 0).all() and (s.reach > 0).all() for s in (inputs, outputs))
    )
    if not is_sound:
        raise ValueError("its columns, their names and their scales don't agree.")


def _check_summary(summary: Summary, n_columns: int) -> None:
    cells = np.where(np.isnan(summary.cells), 0, summary.cells)
    _check("the summary's cells", cells, (len(summary.shares), n_columns))
    _check("the summary's weight", summary.log_weight, ())
    if not ((summary.shares >= 0).all() and np.isclose(summary.shares.sum(), 1)):
        raise ValueError("the shares of its summary's means don't sum to 1.")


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


def _check_neighbors(neighbors: Neighbors, n_inputs: int, n_outputs: int) -> None:
    n_points, n_dimensions = len(neighbors.points), neighbors.points.shape[-1]
    shapes = {
        "projection": (n_inputs, n_dimensions),
        "points": (n_points, n_dimensions),
        "weights": (n_points,),
        "values": (n_points, n_outputs),
        "slope": (1,),
    }
    for name, values in neighbors.named_parameters():
        _check(f"the neighbours' {name}", values.cpu(), shapes[name])
    if neighbors.n_neighbors not in range(1, n_points) or (neighbors.weights < 0).any():
        raise ValueError("its neighbours' number and weights aren't those of stored rows.")


def _check_uncertainty(uncertainty: Uncertainty, network: Network) -> None:
    shape = network.architecture
    _check("the noise", uncertainty.noise, (shape.n_outputs,))
    _check("the misfit", uncertainty.misfit, (shape.n_outputs,))
    _check("the targets' range", uncertainty.target_range, (2, shape.n_outputs))
    for profile in uncertainty.profiles:
        _check("a profile of the noise", [profile.knots, profile.logarithms])
    for name in ("optimism", "spread"):
        if (values := getattr(uncertainty, name)) is not None:
            _check(f"the {name}", values, (shape.n_outputs,))
    if uncertainty.loadings is not None:
        _check(
            "the loadings", uncertainty.loadings, (shape.n_outputs, uncertainty.loadings.shape[-1])
        )
    if (posterior := uncertainty.posterior) is not None:
        _check_posterior(posterior, shape.n_outputs)
    elif not isinstance(uncertainty, Format2Uncertainty):
        raise ValueError("it has no posterior.")
    elif shape.n_members == 1:
        size = last_features(network, network.any_weight.new_zeros(1, shape.n_inputs)).shape[1]
        _check("the factor", uncertainty.factor, (size, size))


def _check_posterior(posterior: Posterior, n_outputs: int) -> None:
    shape = posterior.layer.architecture
    size = shape.n_members, shape.widths[0] + 1, posterior.factor.shape[-1]
    _check("the posterior's factor", posterior.factor, size)
    _check("the members' shares", posterior.shares, (shape.n_members,))
    _check("the amplitudes", posterior.amplitudes, (n_outputs,))
    for name, weight in posterior.layer.named_parameters():
        _check(f"the posterior's {name}", weight.detach())


def _check(name: str, values: Any, shape: tuple[int, ...] | None = None) -> None:
    values = np.asarray(values)
    if shape is not None and values.shape != tuple(shape):
        raise ValueError(f"{name} should have shape {tuple(shape)}, not {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} should be finite, and holds NaN or infinity.")
