import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CUT_SHORT, brief, quick, sparse

from sklearn_gtnn import TTNNRegressor, load

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


def decades(n_rows, *ranges, seed=0):
    """A log-uniform column for each range."""
    low, high = np.log(ranges).T
    return np.exp(np.random.default_rng(seed).uniform(low, high, (n_rows, len(ranges))))


def colebrook(n_rows, seed):
    X, root = decades(n_rows, (4e3, 1e8), (1e-6, 5e-2), seed=seed), 7.0
    for _ in range(50):
        root = -2 * np.log10(X[:, 1] / 3.7 + 2.51 * root / X[:, 0])
    return X, root**-2


def mixed(n_rows, seed=0):
    """Both inputs span decades, but only the first acts through its logarithm."""
    X = decades(n_rows, (1e-3, 1e2), (1e-3, 1), seed=seed)
    return X, np.sin(np.log(X[:, 0]) / 2) + np.sin(4 * X[:, 1])


def features(**params):
    return TTNNRegressor(**{"solver": "random_features", "effort": 0.2, "random_state": 0} | params)


def knees_of(model):
    knees = model._model.preprocessor.inputs.knees
    return None if knees is None else knees.numpy()


def chosen(X, y, **params):
    return knees_of(brief("function", **{"solver": "adam"} | params).fit(X, y))


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2)) / y.std()


@pytest.fixture(scope="module")
def model():
    return features().fit(*mixed(60))


def test_colebrooks_formula_needs_no_logarithms_from_the_user():
    model = features(effort=0.4).fit(*colebrook(60, seed=0))
    assert error(model, *colebrook(500, seed=1)) < 0.02  # 0.5 on the inputs as they are


def test_each_column_gets_the_scale_that_it_acts_on(model):
    assert 0 < knees_of(model)[0] < 1e-8
    assert knees_of(model)[1] == 0
    assert error(model, *mixed(500, seed=1)) < 0.02


def test_the_knee_is_found_in_a_column_with_zeros_and_both_signs():
    X = decades(60, (1e-4, 1e3)) * np.resize([1, -1, 1, -1, 0], (60, 1))
    assert chosen(X, np.arcsinh(X[:, 0] / 2)) == pytest.approx([2], rel=0.6)


def test_the_choice_follows_the_targets_transform():
    X = decades(40, (1e-2, 1e2), (1e-2, 1e2))
    assert chosen(X, 2 * X[:, 0] + X[:, 1], target_transform=None) is None
    assert (chosen(X, X[:, 0] * X[:, 1], target_transform="log") > 0).all()


def test_noise_is_no_reason_for_a_knee():
    X = decades(60, *[(1, 1e4)] * 3)
    assert knees_of(brief().fit(X, np.random.default_rng(1).normal(size=60))) is None


def test_inputs_that_are_not_standardized_have_no_knees():
    assert knees_of(brief("function", standardize=False).fit(*mixed(60))) is None


@pytest.mark.parametrize("loss", ["gamma", "poisson"])
def test_a_table_learns_a_power_law_from_any_origin(loss):
    X = decades(1200, (1e-2, 1e2), (1e-2, 1e2))
    y = X[:, 0] ** 0.7 / X[:, 1] ** 0.3
    for cells in (X, X - 30):
        model = quick(loss=loss).fit(cells[:200], y[:200])
        assert np.median(np.abs(model.predict(cells[200:]) / y[200:] - 1)) < 0.05


def test_levels_decades_apart_are_no_placeholder():
    X = np.c_[np.resize([1, 1e2, 1e4], 30), np.linspace(0, 1, 30)]
    model = features().fit(X, np.log10(X[:, 0]) + X[:, 1] - 1)
    assert 0 < knees_of(model)[0] < 1e-3


def test_beside_categories_gaps_and_another_columns_placeholder():
    X, _ = mixed(80)
    other = np.where(np.arange(80) % 10, np.linspace(0, 1, 80), -9999)
    frame = pd.DataFrame({"kind": np.resize(["a", "b"], 80), "other": other, "x": X[:, 0]})
    frame.loc[::25, "x"] = np.nan
    knees = chosen(frame, np.log(X[:, 0]))
    assert np.flatnonzero(knees).tolist() == [1]


@pytest.mark.filterwarnings("error")
def test_sizes_at_both_ends_of_float64():
    X = decades(40, (1e-320, 1e-305), (1e-300, 1e305), (1e-3, 1e3))
    assert np.isfinite(features(effort=0.03).fit(X, np.log(X[:, 2])).predict(X)).all()


def test_any_input_gives_a_finite_prediction_and_a_wide_band(model):
    X = np.array([[0, 0.5], [-5, 0.5], [1e308, 0.5], [1, 0.5]])
    mean, std = model.predict(X, return_std=True)
    assert np.isfinite([mean, std, *model.predict_gradient(X).T]).all()
    assert (std[:3] > 10 * std[3]).all()


def test_gradients_are_in_the_users_units(model):
    X, _ = mixed(20, seed=1)
    expected = np.c_[np.cos(np.log(X[:, 0]) / 2) / 2, 4 * np.cos(4 * X[:, 1]) * X[:, 1]]
    np.testing.assert_allclose(model.predict_gradient(X) * X, expected, atol=0.1)
    X[0, 0] = np.nan
    cells = torch.tensor(X, requires_grad=True)
    model.to_torch()(cells).sum().backward()
    np.testing.assert_allclose(cells.grad, np.nan_to_num(model.predict_gradient(X)), rtol=1e-6)


def test_known_derivatives_go_through_the_logarithm():
    X, y = mixed(25)
    gradient = np.c_[np.cos(np.log(X[:, 0]) / 2) / (2 * X[:, 0]), 4 * np.cos(4 * X[:, 1])]
    model = features().fit(X, y, y_gradient=gradient)
    assert error(model, *mixed(500, seed=1)) < 0.02


def test_files_and_pickles_keep_the_knees(model, tmp_path):
    X, _ = mixed(20, seed=1)
    model.save(tmp_path / "model")
    for twin in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict(X), model.predict(X))


def test_a_module_that_was_pickled_without_knees(data):
    module, X = brief().fit(*data).to_torch(), torch.tensor(data[0])
    expected = module(X)
    del module.inputs._buffers["knees"], module.inputs._buffers["origins"]
    assert pickle.loads(pickle.dumps(module))(X).equal(expected)


def test_training_on_keeps_the_scale_and_widens_its_bounds(model):
    X, y = mixed(60)
    X[0, 0], y[0] = 1e4, np.sin(np.log(1e4) / 2) + np.sin(4 * X[0, 1])
    warm = copy.deepcopy(model).set_params(warm_start=True).fit(X, y)
    assert error(warm, X, y) < 0.01
    streamed = copy.deepcopy(model).set_params(solver="auto").partial_fit(*mixed(20, seed=2))
    assert error(streamed, *mixed(500, seed=1)) < 0.05
    assert knees_of(warm).tolist() == knees_of(streamed).tolist() == knees_of(model).tolist()


def test_a_sparse_network_drops_a_column_and_keeps_the_others_knee():
    X = np.c_[np.random.default_rng(1).random(60), decades(60, (1e-3, 1e3))]
    model = sparse("function", max_params=6, effort=0.03).fit(X, np.log(X[:, 1]))
    assert model.feature_types_.tolist() == ["ignored", "number"]
    assert error(model, X, np.log(X[:, 1])) < 0.01
