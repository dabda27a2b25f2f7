import numpy as np
import pytest
from helpers import CUT_SHORT, NEURONS, quick

from sklearn_gtnn import FNNRegressor, GTNNRegressor, QTNNRegressor, TTNNRegressor
from sklearn_gtnn.metrics import relative_l2_error
from sklearn_gtnn.training.gauss_newton import levenberg_marquardt

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


def error(model, function, n_rows, n_features=1, noise=0.0):
    rng = np.random.default_rng(0)
    X, X_test = (rng.uniform(-1, 1, (n, n_features)) for n in (n_rows, 2000))
    model.fit(X, (y := function(X)) + noise * rng.normal(size=y.shape))
    return relative_l2_error(function(X_test), model.predict(X_test))


def ridge_and_wave(X):
    return np.tanh(8 * (X[:, 0] - 0.5 * X[:, 1])) + 0.3 * np.sin(4 * X[:, 1])


@pytest.mark.parametrize(
    "form", [{"depth": 2}, {"depth": 3}, {"depth": 4}, {"architecture": "branched"}], ids=str
)
@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_every_neuron_and_form_gets_precise(neuron, form):
    # Three layers of full Qs can stall from one start, so they get the steps that allow a race.
    max_iter = 120 if neuron.form == "full" and form.get("depth") == 4 else 40
    model = quick("function", neuron=neuron, max_params=220, max_iter=max_iter, **form)
    assert error(model, ridge_and_wave, 700, 2) < 0.04


def test_a_sine_is_found_exactly_and_the_fit_stops():
    model = TTNNRegressor(random_state=0)
    assert error(model, lambda X: np.sin(41 * X[:, 0] + 1), 1000) < 1e-6
    assert (model.settings_["preset"], model.stop_reason_) == ("function", "converged")


def test_the_race_picks_relu_for_kinks():
    model = FNNRegressor(preset="function", random_state=0)
    assert error(model, lambda X: np.abs(X[:, 0] - 0.3) - np.abs(X[:, 0] + X[:, 1]), 800, 2) < 1e-6
    assert model.settings_["activation"] == "relu"


@pytest.mark.parametrize("neuron", ["affine", "quadratic", "cubic", "trigonometric"])
def test_a_plane_stays_flat_in_the_corners_that_have_no_rows(neuron):
    model = GTNNRegressor(neuron=neuron, preset="function", random_state=0)
    assert error(model, lambda X: X[:, 0] - 2 * X[:, 1], 200, 2) < 1e-4


def bumps(X):
    return np.exp(-4 * ((X - 0.3) ** 2).sum(1)) - np.exp(-6 * (X[:, 0] + 0.4) ** 2 - X[:, 1] ** 2)


def test_a_smooth_surface_gets_a_spread_network_within_the_budget():
    model = TTNNRegressor(preset="function", depth=2, max_params=5000, random_state=0)
    assert error(model, lambda X: np.c_[bumps(X), bumps(-X)], 1500, 2) < 2e-5
    assert 3000 < model.n_params_ <= 5000
    model.set_params(warm_start=True, max_iter=3)
    assert error(model, lambda X: np.c_[bumps(X), bumps(-X)], 1500, 2) < 2e-5


def test_relu_is_undone_for_a_smooth_target():
    model = quick("function", neuron="trigonometric", activation="relu", depth=2, max_params=300)
    assert error(model.set_params(max_iter=100), bumps, 600, 2) < 2e-3
    assert (model.settings_["activation"], model.n_params_ <= 300) == ("relu", True)


def test_relu_is_cubed_for_a_smooth_target():
    model = quick("function", neuron="cubic", activation="relu", depth=2, max_iter=100)
    assert error(model, lambda X: np.sin(6 * X[:, 0]), 600) < 2e-4
    assert (model.settings_["activation"], model.n_params_ <= 120) == ("relu", True)


def test_a_curved_front_among_irrelevant_columns():
    def front(X):
        return np.tanh(12 * (X[:, 0] ** 2 + X[:, 1] ** 2 - 0.5))

    model = QTNNRegressor(preset="function", max_params=400, max_iter=100, random_state=0)
    assert error(model, front, 1200, 5) < 0.005


def test_scarce_rows_leave_no_spikes():
    def runge(X):
        return 1 / (1 + 25 * X[:, 0] ** 2)

    model, X = (
        TTNNRegressor(preset="function", random_state=0),
        np.linspace(-0.98, 0.98, 50_000)[:, None],
    )
    error(model, runge, 200)
    assert np.abs(model.predict(X) - runge(X)).max() < 1e-4


def test_noise_is_averaged_out():
    model = QTNNRegressor(preset="function", n_iter_no_change=5, random_state=0)
    assert error(model, lambda X: np.sin(5 * X[:, 0]), 1000, noise=0.05) < 0.02
    assert model.stop_reason_ == "early_stopping"


def test_blocks_take_over_past_the_dense_limit(monkeypatch):
    monkeypatch.setattr(levenberg_marquardt, "DENSE_LIMIT", 60)
    small, large = (
        error(quick("function", max_params=n, max_iter=70), bumps, 700, 2) for n in (60, 400)
    )
    assert large < small / 3


def test_members_differ_and_each_is_precise():
    model = quick("function", n_estimators=2, max_params=300, max_iter=40)
    assert error(model, ridge_and_wave, 700, 2) < 0.02
    assert not model.module_.output.weight[0].equal(model.module_.output.weight[1])
