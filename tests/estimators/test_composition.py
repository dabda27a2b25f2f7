"""The estimators inside scikit-learn's own, and on several processes."""

import joblib
import numpy as np
import pytest
from helpers import CUT_SHORT, quick
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, StackingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_gtnn.neurons import Cubic

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


@pytest.mark.parametrize(
    "model",
    [
        BaggingRegressor(quick(), n_estimators=2, random_state=0),
        StackingRegressor([("net", quick("function"))], cv=2),
        TransformedTargetRegressor(quick(), transformer=StandardScaler()),
        HalvingGridSearchCV(
            quick(neuron=Cubic()), {"neuron__rank": [1, "full"]}, cv=2, random_state=0
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_learns_inside(data, model):
    assert model.fit(*data).score(*data) > 0.9


def test_permutation_importance_finds_the_idle_column(data):
    X, y = data[0], data[0][:, 0] * data[0][:, 1]
    *used, idle = permutation_importance(quick().fit(X, y), X, y, random_state=0).importances_mean
    assert idle < 0.05 * min(used)


def test_a_pipeline_transforms_x_val_only_when_told_to(data):
    X, y = data
    steps = [("flip", FunctionTransformer(np.negative)), ("net", quick("paper", max_iter=5))]

    def curve(X_val):
        return quick("paper", max_iter=5).fit(-X, y, X_val=X_val, y_val=y).validation_loss_curve_

    plain = Pipeline(steps).fit(X, y, net__X_val=X, net__y_val=y)
    assert plain[-1].validation_loss_curve_ == curve(X) != curve(-X)
    with config_context(enable_metadata_routing=True):
        steps[1][1].set_fit_request(X_val=True, y_val=True)
        routed = Pipeline(steps, transform_input=["X_val"]).fit(X, y, X_val=X, y_val=y)
    assert routed[-1].validation_loss_curve_ == curve(-X)


def scores(data, n_jobs):
    grid = {"preset": ["table", "function"], "depth": [2, 3]}
    search = GridSearchCV(
        quick(max_iter=5, effort=0.1), grid, cv=2, n_jobs=n_jobs, error_score="raise", refit=False
    )
    return search.fit(*data).cv_results_["mean_test_score"]


def test_processes_give_the_serial_scores(data):
    np.testing.assert_array_equal(scores(data, 2), scores(data, 1))


def test_a_dask_cluster_gives_the_serial_scores(data):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,  # each takes seconds to import torch
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            found = scores(data, -1)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    np.testing.assert_array_equal(found, scores(data, 1))
