"""Units, wild targets, divergence, and training on."""

import pickle
import re

import numpy as np
import pytest
import torch
from helpers import CUT_SHORT, PRESETS, brief, coverage, quick

from sklearn_gtnn import QTNNRegressor, load

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


def wave(n_rows, noise, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, 2))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + noise * rng.normal(size=n_rows)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("recipe", [{}, {"solver": "lbfgs"}, {"preset": "function"}], ids=str)
def test_an_outputs_units_change_nothing(recipe):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.c_[X[:, 0], np.sin(3 * X[:, 0] * X[:, 1])] + 0.1 * rng.normal(size=(300, 2))
    # A power of two leaves even the rounding alone.
    plain, scaled = (
        quick(**recipe, max_iter=10).fit(X, y * [unit, 1]).predict(X) / [unit, 1]
        for unit in (1, 1024)
    )
    np.testing.assert_array_equal(plain, scaled)


def test_a_high_learning_rate_still_learns_and_an_absurd_one_is_named():
    X, y = wave(200, 0)
    model = QTNNRegressor(preset="table", max_iter=20, random_state=0)
    assert model.set_params(learning_rate_init=0.08).fit(X, y).score(X, y) > 0.99
    for rate in (3, 30):
        with pytest.raises(ValueError, match=r"diverged.*learning_rate_init"):
            model.set_params(learning_rate_init=rate).fit(X, y)


@pytest.mark.parametrize("fill", [1e30, 9.97e36, -1.7e308])
def test_a_fill_value_in_y_is_named(fill):
    X, y = wave(300, 0.1)
    with pytest.raises(ValueError, match=re.escape(f"y holds {fill:g}, which looks like a fill")):
        brief().fit(X, np.r_[fill, fill, y[2:]])


@pytest.mark.parametrize(("on", "off"), [(0.02, 1e-9), (5e6, 0.5), (3e35, 1e33)])
def test_a_switch_keeps_the_rows_that_are_on(on, off):
    X, noise = wave(400, 0.1)
    X[:, 0] = np.arange(400) % 20 == 0
    y = np.where(X[:, 0], on, off) * (1 + noise / 100)
    assert quick().fit(X, y).predict(X[::20]).mean() == pytest.approx(on, rel=0.05)


@pytest.mark.filterwarnings("error::UserWarning", CUT_SHORT)
@pytest.mark.parametrize("width", [0.01, 0.03, 0.1])
def test_a_narrow_peak_is_no_fill_value(width):
    X = np.linspace(-1, 1.1, 40)[:, None]
    assert quick(max_iter=1).fit(X, np.exp(-((X[:, 0] / width) ** 2))).n_iter_ == 1


@pytest.mark.filterwarnings("error::UserWarning", CUT_SHORT)
def test_a_dear_segment_with_its_own_noise_gets_no_warning():
    X, y = wave(1000, 0.3)
    is_dear = np.arange(1000) < 30
    y = (5 + y) * np.where(is_dear, 200, 1)
    assert quick(max_iter=10).fit(np.c_[X, is_dear], y).score(np.c_[X, is_dear], y) > 0.95


@pytest.mark.parametrize(
    "wild",
    [[-9999], [999] * 90, 10.0 ** np.arange(3, 43, 5), np.linspace(-100, 100, 20)],
    ids=["one", "a common code", "of any size", "scattered"],
)
def test_wild_targets_get_a_warning_and_the_loss_that_it_names_ignores_them(wild):
    (X, y), test = wave(600, 0.1), wave(1000, 0, seed=1)
    y[: len(wild)] = wild
    with pytest.warns(UserWarning, match="X doesn't explain.*loss='absolute_error'"):
        quick(max_iter=5).fit(X, y)
    assert rmse(quick(loss="absolute_error").fit(X, y), *test) < (0.15 if len(wild) > 50 else 0.06)


@pytest.mark.parametrize(
    ("recipe", "noise"),
    [({}, 0.05), ({"n_estimators": 1}, 0.05), ({"preset": "function"}, 0)],
    ids=str,
)
def test_a_few_more_rows_harm_neither_the_model_nor_its_intervals(recipe, noise):
    test, model = wave(2000, noise, seed=1), quick(**recipe).fit(*wave(2000, noise))
    error, covered = rmse(model, *test), coverage(model, *test)
    for seed in range(2, 6):
        model.partial_fit(*wave(10, noise, seed))
    assert rmse(model, *test) < 1.02 * error
    assert coverage(model, *test) == pytest.approx(covered, abs=0.03)


def test_a_stream_after_a_fit_follows_a_change():
    (X, y), model = wave(300, 0.05), quick()
    model.fit(X, y)
    for _ in range(30):
        model.partial_fit(X, y + 0.5)
    assert np.mean(model.predict(X) - y) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("preset", ["function", "table"])
def test_a_warm_start_with_one_more_row_keeps_its_coverage(preset, tmp_path):
    (X, y), test = wave(61, 0), wave(2000, 0, seed=1)
    model = quick(preset, max_iter="auto", warm_start=True).fit(X[:60], y[:60])
    model.save(tmp_path / "model")
    for later in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        later.fit(X, y)
        assert coverage(later, *test) > min(coverage(model, *test), 0.9) - 0.1
        # Among nearly exact fits, the error varies severalfold by chance, as between seeds.
        assert rmse(later, *test) < max(1.5 * rmse(model, *test), 0.002 * y.std())


def test_intervals_narrow_as_a_warm_start_improves_the_model():
    (X, y), test = wave(600, 0.05), wave(2000, 0.05, seed=1)
    model = quick(max_iter=1, warm_start=True).fit(X[:500], y[:500])
    assert 0.8 < coverage(model.set_params(max_iter=60).fit(X, y), *test) < 0.97


def test_a_warm_start_on_a_few_of_the_rows_is_told_so():
    X, y = wave(200, 0.1)
    model = quick(max_iter=2, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="10 after 200. Pass the earlier rows too"):
        model.fit(X[:10], y[:10])


@pytest.mark.parametrize("preset", PRESETS)
def test_another_default_device_changes_nothing(few_rows, preset, tmp_path):
    X, y = few_rows
    expected = brief(preset).fit(X, y).predict(X, return_std=True)
    with torch.device("meta"):
        brief(preset).fit(X, y).save(tmp_path / "model")
        model = pickle.loads(pickle.dumps(load(tmp_path / "model")))
        np.testing.assert_array_equal(model.predict(X, return_std=True), expected)
        assert np.isfinite(model.predict_gradient(X)).all()
