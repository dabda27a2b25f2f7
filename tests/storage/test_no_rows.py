"""No default file, pickle, torch module or C source holds a training row."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CUT_SHORT, brief, quick
from scipy.spatial import cKDTree

from sklearn_gtnn import QTNNRegressor, TTNNRegressor
from sklearn_gtnn.nn.embedding import soft_clip
from sklearn_gtnn.preprocessing.pooling import pool_means, pools

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


def rough_map(n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 5))
    return X, np.sin(15 * X[:, 0]) * np.sin(15 * X[:, 1]) + 0.1 * rng.normal(size=n_rows)


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)


def n_rows_held(model, X):
    """In its state, which is all that a file or pickle has: as given, scaled or projected."""
    z = model.to_torch().inputs(torch.tensor(X))
    views = [X, z.numpy()]
    if neighbors := model.module_.neighbors:
        views.append((soft_clip(z) @ neighbors.projection.double()).numpy())
    found = set()
    for view in views:
        tree = cKDTree(view / view.std(0))
        for array in map(np.squeeze, arrays_in(model.__getstate__())):
            for table in (array, array.T):
                if table.ndim == 2 and table.shape[1] == view.shape[1]:
                    distances, rows = tree.query(np.nan_to_num(table) / view.std(0))
                    found |= {*rows[distances < 0.01]}
    return len(found)


@pytest.fixture(scope="module")
def with_neighbors():
    model = QTNNRegressor(preset="table", max_iter=5, random_state=0).fit(*rough_map(1500))
    assert model.settings_["n_neighbors"]
    return model


def test_default_neighbours_are_means_and_a_number_of_them_are_rows(with_neighbors):
    X, y = rough_map(1500)
    assert n_rows_held(with_neighbors, X) == 0
    assert len(with_neighbors.module_.neighbors.points) <= 1500 / 5
    assert n_rows_held(brief(n_neighbors=4).fit(X, y), X) == 1500


def test_exports_have_only_those_means(with_neighbors, tmp_path):
    points = with_neighbors.module_.neighbors.points
    assert max(len(each) for each in with_neighbors.to_torch().parameters()) == len(points)
    with_neighbors.export_c(tmp_path / "model.c")
    numbers = re.search(r"model_points\[\] = \{(.*?)\}", (tmp_path / "model.c").read_text(), re.S)
    np.testing.assert_allclose(json.loads(f"[{numbers[1].strip().rstrip(',')}]"), points.flatten())


@pytest.mark.parametrize("n_rows", [2, 4, 9, 20, 200])
@pytest.mark.parametrize(
    "model",
    [brief(), TTNNRegressor(effort=0.1), TTNNRegressor(effort=0.1, max_params=100)],
    ids=["ensemble", "features", "small"],
)
def test_few_rows_are_not_held_either(model, n_rows):
    X, y = rough_map(n_rows)
    assert n_rows_held(model.set_params(random_state=0).fit(X, y), X) == 0


def test_the_factor_of_a_noisy_fit_does_not_span_its_rows():
    """If it did, a search for points in that span would find them."""
    X = rough_map(120)[0]
    y = X.sum(1) + np.random.default_rng(1).normal(0, 0.2, 120)
    model = TTNNRegressor(solver="random_features", random_state=0).fit(X, y)
    assert model._model.uncertainty.posterior.factor.shape[-1] < 60


def test_a_heavy_row_and_a_row_with_copies_are_not_held():
    X, y = rough_map(300)
    rows = np.r_[np.arange(300), np.zeros(20, int)]
    weight = np.where(rows == 1, 100, 1)
    assert n_rows_held(brief().fit(X[rows], y[rows] + np.arange(320) / 1e3, weight), X) == 0


def test_a_stream_keeps_no_row_of_a_small_batch():
    X, y = rough_map(130)
    model = brief().partial_fit(X[:100], y[:100])
    for start in range(100, 130, 2):
        model.partial_fit(X[start : start + 2], y[start : start + 2])
    assert n_rows_held(model, X) == 0


def test_a_stream_that_begins_with_two_rows_keeps_no_later_one():
    X, y = rough_map(102)
    assert n_rows_held(brief().partial_fit(X[:2], y[:2]).partial_fit(X[2:], y[2:]), X) == 0


def test_a_pickle_holds_no_hash():
    state = brief().fit(*rough_map(100)).__getstate__()
    assert not [a for a in arrays_in(state) if a.dtype.kind in "iu" and np.any(a > 10**6)]


def test_a_frame_keeps_no_birth_date_or_salary_of_a_row():
    rng = np.random.default_rng(0)
    born = pd.Timestamp("1960") + pd.to_timedelta(rng.integers(15_000, size=40), "D")
    frame = pd.DataFrame({"born": born, "salary": rng.lognormal(11, 0.3, 40), "team": [*"ab"] * 20})
    cells = quick().fit(frame, rng.normal(size=40))._model.summary.cells
    seconds = (born - pd.Timestamp(0)).total_seconds()
    assert not np.isin(cells[:, 0], seconds).any()
    assert not np.isin(cells[:, 1], np.sort(frame.salary)[1:-1]).any()  # It may keep the range.
    assert set(cells[:, 2]) <= {0, 1}


@pytest.mark.parametrize("n_groups", [3, 5, 12, 600])
def test_each_pool_has_five_groups_unless_it_is_the_only_one(n_groups):
    groups = np.arange(600) % n_groups
    places = groups[:, None] % 7 + np.random.default_rng(0).random((600, 2))
    counts = pd.Series(groups).groupby(pools(places, places, groups, 50)).nunique()
    assert len(counts) <= 50
    assert counts.min() >= 5 if n_groups >= 5 else len(counts) == 1


def test_a_group_counts_once_in_a_mean():
    values, groups = np.array([[1.0], [1], [1], [5], [np.nan]]), np.array([0, 0, 0, 1, 2])
    assert pool_means(values, np.zeros(5, int), groups) == pytest.approx(3)
