import pickle

import numpy as np
import pytest
import torch
from helpers import CUT_SHORT, quick

from sklearn_gtnn.training import pace

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


@pytest.fixture
def wide():
    rng = np.random.default_rng(0)
    return rng.normal(size=(1500, 300)), 0.3 * rng.normal(size=1500)


def test_a_few_columns_among_many_are_found_even_in_a_product(wide):
    X, noise = wide
    y = np.sin(2 * X[:, 10]) + X[:, 20] * X[:, 30] + np.abs(X[:, 40]) + noise
    model = pickle.loads(pickle.dumps(quick().fit(X[:1000], y[:1000])))
    used = set(np.flatnonzero(model.feature_types_ == "number"))
    assert used >= {10, 20, 30, 40}
    assert len(used) < 15
    assert model.score(X[1000:], y[1000:]) > 0.85
    assert set(np.flatnonzero(model.predict_gradient(X[:1]))) == used
    np.testing.assert_allclose(model.to_torch()(torch.tensor(X[:9])), model.predict(X[:9]))


def test_many_weak_columns_are_all_kept(wide):
    X, noise = wide
    model = quick(max_iter=1).fit(X[:600], (X[:, 0] + X.sum(1) / 20 + noise)[:600])
    assert "ignored" not in model.feature_types_


def test_a_time_limit_that_is_too_short_for_it_skips_it(wide, monkeypatch):
    monkeypatch.setattr(pace, "perf_counter", lambda: 0.0)
    X, y = wide[0], wide[0][:, 0]
    assert "ignored" in quick(max_iter=1, max_time=60).fit(X, y).feature_types_
    assert "ignored" not in quick(max_iter=1, max_time=0.01).fit(X, y).feature_types_
