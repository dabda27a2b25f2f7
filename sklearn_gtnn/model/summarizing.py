"""A model's background, from the rows of a fit or of a stream."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sklearn_gtnn.model.background import Background, drawn, rounded, size_for, summarized
from sklearn_gtnn.model.fitted import Model
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.tables import take_rows

# The moments to match are those of so many rows, which are off by at most 1% of the spread.
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 8192, 512, 2**20
# A stream's new rows wait until they weigh this share of the rest. Far lighter ones would never
# be chosen, and each new choice adds its error to that of the last.
_WAITING_SHARE = 0.5


def with_background(model: Model, data: Data) -> Model:
    """For a model that was fitted to just these rows."""
    return _holding(model, _summary(model, _read(model, data)), None)


def with_streamed_background(model: Model, data: Data) -> Model:
    """For a model whose record has the background of its earlier rows."""
    settled, waiting = model.record.background, model.record.waiting
    if settled is None:
        return with_background(model, data)
    rows = _read(model, data)
    rows = rows if waiting is None else waiting.joined(rows)
    if rows.log_weight >= settled.log_weight + np.log(_WAITING_SHARE):
        return _holding(model, _summary(model, settled.joined(rows)), None)
    # A reservoir: every row since the last summary is as likely to be here as its weight says.
    rng = np.random.default_rng(model.record.n_streamed)
    order = rng.permutation(len(rows))
    index, shares = drawn(rows.shares[order], 2 * size_for(model.preprocessor), rng.random())
    waiting = replace(rows, cells=rows.cells[order[index]], shares=shares)
    return _holding(model, settled, rounded(waiting, model.preprocessor))


def own_background(model: Model) -> Background:
    settled, waiting = model.record.background, model.record.waiting
    if settled is None:
        raise ValueError(
            "This model was saved by a release that kept no background for predict_contributions. "
            "Pass some of its training rows as background=, or fit it again."
        )
    return settled if waiting is None else _summary(model, settled.joined(waiting))


def given_background(model: Model, table: Any) -> Background:
    cells = torch.cat(list(model.preprocessor.cells(table))).numpy()
    return Background.of(cells, np.ones(len(cells))).distinct()


def _holding(model: Model, background: Background, waiting: Background | None) -> Model:
    model.record = replace(model.record, background=background, waiting=waiting)
    return model


def _read(model: Model, data: Data) -> Background:
    """All rows, or some that are drawn evenly over the range of the target."""
    y, table, encoder = data.y.reshape(len(data.y), -1), data.table, model.preprocessor.encoder
    rows = Background.of(np.empty(0), data.weight)
    if len(y) > (size := int(np.clip(_MOST_CELLS // table.shape[1], _FEWEST_ROWS, _MOST_ROWS))):
        order = np.random.default_rng(0).permutation(len(y))  # so that ties follow no pattern
        order = order[y[order, 0].argsort(stable=True)]
        index, shares = drawn(data.weight[order], size)
        table = take_rows(table, order[index])
        rows = replace(rows, shares=shares)
    with warnings.catch_warnings(action="ignore"):  # which the fit has given already
        cells = np.array(encoder.schema.read(table))
    cells[:, encoder.ignored] = 0  # a column that gives no feature isn't kept
    return replace(rows, cells=cells)


@torch.no_grad()
def _summary(model: Model, rows: Background) -> Background:
    predictions = np.nan_to_num(model.module.predictions(torch.from_numpy(rows.cells)).numpy())
    assert model.unknowns.importances is not None
    chosen = summarized(rows, predictions, model.preprocessor, model.unknowns.importances)
    return rounded(chosen, model.preprocessor)
