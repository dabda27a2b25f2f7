"""`fit(..., y_std=...)`: how it is checked, routed and turned into weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import CUT_SHORT, brief, quick, samples_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.model_selection import KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gtnn import BudgetSearchCV, budget_path
from sklearn_gtnn.preprocessing import encoding
from sklearn_gtnn.preprocessing.data import Data
from sklearn_gtnn.preprocessing.samples import as_samples

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (60, 2))
Y = X[:, 0] + X[:, 1] ** 2 + 2
STD = Y / 10


def merged(x, y, std, weight=None):
    return samples_of(x, y, weight, std=std)


@pytest.fixture
def encoded(monkeypatch):
    """Every set of samples that a fit makes."""
    found = []
    monkeypatch.setattr(
        encoding, "as_samples", lambda *args: found.append(as_samples(*args)) or found[-1]
    )
    return found


@pytest.mark.parametrize(
    "std",
    [
        *(-STD, -1, np.nan, np.inf, 1e200, "wide", [], 1j * STD, np.r_[np.nan, STD[1:]]),
        *(STD[1:], np.c_[STD, STD], STD[:, None, None], [[1], [1, 2]], sparse.csr_array(X)),
    ],
)
def test_bad_error_bars_raise(std):
    with pytest.raises(ValueError, match="y_std"):
        brief().fit(X, Y, y_std=std)


def test_several_outputs_need_a_column_each():
    with pytest.raises(ValueError, match=r"y_std must be shaped like y, \(60, 2\)"):
        brief().fit(X, X, y_std=STD)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_a_loss_with_a_variance_of_its_own_refuses_them(loss):
    with pytest.raises(ValueError, match=f"y_std can't be used with loss='{loss}'"):
        brief(loss=loss).fit(X, Y, y_std=STD)


@pytest.mark.parametrize("container", [list, pd.Series, pd.DataFrame])
def test_containers_are_read_alike(container):
    assert_array_equal(Data.checked(X, Y, None, std=container(STD)).variance, STD[:, None] ** 2)


def test_rows_of_no_weight_may_hold_nan():
    data = Data.checked(X, Y, np.r_[0, np.ones(59)], std=np.r_[np.nan, STD[1:]])
    assert_array_equal(data.variance[:, 0], STD[1:] ** 2)


@pytest.mark.parametrize("std", [0, 0.3, 1e100])
def test_equal_error_bars_leave_the_weights_as_they_are(std):
    assert_array_equal(merged(X, Y, std, Y).weight, merged(X, Y, None, Y).weight)


def test_an_exact_row_counts_most_but_does_not_take_all():
    samples = merged(X, Y, np.r_[0, np.ones(59)])
    assert_allclose(samples.weight[samples.variance[:, 0] > 0], 0.5, atol=0.001)


def test_copies_add_their_precisions_and_weights_divide_the_variance():
    x = np.array([0.0, 0, 1, 1, 2, 3, 4, 5])[:, None]
    samples = merged(x, x[:, 0], [1, 2, 0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0.25, 1, 1, 1])
    assert_allclose(samples.variance[:, 0], [1 / (1 + 1 / 4), 0, 4, 1, 1, 1])


def test_a_frequency_table_keeps_each_rows_variance():
    x, y = np.repeat(np.arange(10.0), 2)[:, None], np.tile([0.0, 1], 10)
    samples = merged(x, y, 1 + y, np.arange(1, 21))
    assert len(samples) == 210
    assert_allclose(samples.variance, (1 + samples.y) ** 2)


def test_the_order_of_equal_rows_does_not_matter():
    x = X.round()
    order = np.random.default_rng(1).permutation(60)
    first, second = merged(x, x[:, 0], STD), merged(x[order], x[order, 0], STD[order])
    assert_array_equal(first.variance, second.variance)
    assert_array_equal(first.weight, second.weight)


def test_an_ensemble_follows_the_precise_rows():
    rng = np.random.default_rng(0)
    x, std = rng.uniform(-1, 1, (400, 2)), rng.choice([0.02, 2], 400)
    y = x[:, 0] + std * rng.normal(size=400)
    with_, without = (np.std(quick().fit(x, y, y_std=s).predict(x) - x[:, 0]) for s in (std, None))
    assert with_ < without / 2


def test_every_fit_gets_the_error_bars_of_its_own_rows(encoded):
    folds = KFold(2, shuffle=True, random_state=0)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), brief().set_fit_request(y_std=True))
        cross_validate(pipeline, X, Y, cv=folds, params={"y_std": STD}, error_score="raise")
    budget_path(brief(width="auto"), X, Y, [40, 80], y_std=STD)
    BudgetSearchCV(quick(width="auto"), [80], cv=folds).fit(X, Y, y_std=pd.Series(STD))
    brief(warm_start=True).fit(X[:40], Y[:40], y_std=STD[:40]).fit(X, Y, y_std=STD)
    brief(loss="quantile", quantile=[0.1, 0.9]).fit(X, Y, y_std=STD)
    brief(architecture="sparse", max_params=20, n_estimators=1, effort=0.02).fit(X, Y, y_std=STD)
    assert {len(samples) for samples in encoded} == {30, 40, 60}
    for samples in encoded:
        assert_allclose(samples.variance, (samples.y / 10) ** 2)


def test_the_noise_can_be_left_out_of_every_account_of_doubt():
    model = quick().fit(X, Y + np.random.default_rng(1).normal(size=60))
    std, whole = (model.predict(X, return_std=True, include_noise=b)[1] for b in (False, True))
    assert (std < 0.9 * whole).all()
    assert_allclose(np.diag(model.predict(X, return_cov=True, include_noise=False)[1]), std**2)
    assert_allclose(model.sample_y(X, 4000, include_noise=np.False_).std(1), std, rtol=0.1)
    for method in (model.predict, model.sample_y):
        with pytest.raises(ValueError, match="include_noise must be True or False, got 'no'"):
            method(X, include_noise="no")


def test_error_bars_with_the_targets_names_in_another_order_are_refused():
    y = pd.DataFrame({"u": [1.0, 2, 3], "v": [3.0, 1, 2]})
    with pytest.raises(ValueError, match=r"y_std has the columns \['v', 'u'\]"):
        quick().fit([[0], [1], [2]], y, y_std=y[["v", "u"]])
