"""The default chooses its method, and the target's scale, by held-out error."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import CUT_SHORT
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error
from skorch.callbacks import Callback

from sklearn_gtnn import QTNNRegressor, TTNNRegressor, load
from sklearn_gtnn.methods.candidate import Candidate
from sklearn_gtnn.methods.race import Entry

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


def smooth(X):
    return np.sin(3 * X[:, 0]) * X[:, 1] + X[:, -1] ** 2 - 0.5


def points(n_rows, n_inputs=3, seed=0):
    return np.random.default_rng(seed).uniform(0, 1, (n_rows, n_inputs))


def noise(size):
    return np.random.default_rng(1).normal(size=size)


def error(model, function=smooth):
    X = points(500, model.n_features_in_, seed=9)
    return root_mean_squared_error(function(X), model.predict(X)) / function(X).std()


def method(model):
    return model.settings_["preset"], model.settings_["solver"]


def default(**options):
    return TTNNRegressor(**{"effort": 0.3, "random_state": 0} | options)


@pytest.fixture
def advanced(monkeypatch):
    """The candidates that have trained, in order."""
    candidates, advance = {}, Candidate.advance

    def noting(self, *terms):
        candidates[self] = None
        advance(self, *terms)

    monkeypatch.setattr(Candidate, "advance", noting)
    return candidates


def test_a_design_with_a_little_noise_gets_random_features():
    X = points(50)
    model = default().fit(X, smooth(X) + 0.01 * noise(50))
    assert method(model) == ("function", "random_features")
    assert error(model) < 0.04


def test_one_missing_cell_does_not_rule_out_a_precise_fit():
    y = smooth(X := points(50))
    X[7, 1] = np.nan
    assert error(default().fit(X, y)) < 0.03


def test_replicated_settings_are_held_out_whole():
    X = points(16, 2).repeat(6, 0)
    model = default().fit(X, smooth(X) + 0.02 * noise(len(X)))
    assert method(model) == ("function", "random_features")
    assert error(model) < 0.17
    # Left out one at a time, replicates would each have a prediction of their own.
    assert np.ptp(model.oob_prediction_.reshape(16, 6), axis=1).max() < 2e-3


@pytest.mark.parametrize("options", [{}, {"early_stopping": False}], ids=str)
def test_too_few_rows_to_split_are_still_compared(options):
    X = np.linspace(0, 1, 7)[:, None]
    model = default(**options).fit(X, np.sin(3 * X[:, 0]) - 0.5)
    assert error(model, lambda X: np.sin(3 * X[:, 0]) - 0.5) < 0.02
    assert model.validation_loss_curve_ is None


def test_a_noisy_table_gets_the_very_model_of_its_preset_and_the_others_stop_early(advanced):
    X, y = load_diabetes(return_X_y=True)
    model = QTNNRegressor(random_state=0).fit(X, y)
    ensemble, *searches = advanced
    assert ensemble.run.net is model.net_
    assert len(searches) >= 3
    assert max(search.run.progress for search in searches) < 0.1
    named = clone(model).set_params(preset="table").fit(X, y)
    np.testing.assert_array_equal(model.predict(X), named.predict(X))


def test_a_low_effort_does_not_prolong_the_comparison(advanced):
    X = points(1000, 8)
    y = (X[:, :6] > 0.5).sum(axis=1) + np.abs(X[:, 0] - X[:, 1]) + 0.3 * noise(1000)
    QTNNRegressor(effort=0.2, random_state=0).fit(X, y)
    _, *searches = advanced
    assert max(search.run.progress for search in searches) < 0.2


def test_a_sharp_function_gets_growth():
    def kinks(X):
        return np.abs(X[:, 0] - X[:, 1]) - np.abs(X[:, 2] + X[:, 3] - 1)

    model = QTNNRegressor(random_state=1).fit(X := points(700, 4), kinks(X))
    assert method(model) == ("function", "lm")
    assert error(model, kinks) < 0.01


def test_a_few_rows_without_noise_leave_growth_the_time_to_find_kinks(advanced):
    def kinks(X):
        return 3 * np.maximum(X[:, 0] - X[:, 1], 0) + np.abs(X[:, 2] - 0.4) - 0.5

    default(effort=1, random_state=2).fit(X := points(150, seed=2), kinks(X))
    (growth,) = (each for each in advanced if each.plan.settings.resolved["solver"] == "lm")
    assert growth.run.progress >= 0.25


@pytest.mark.parametrize("n_rows", [5, 8, 20])
def test_growth_is_not_judged_by_one_or_two_rows(n_rows, advanced):
    model = default().fit(X := points(n_rows, 2), smooth(X))
    assert not growth_scales(advanced)
    assert np.median(model.predict(points(50, 2, seed=9), return_std=True)[1]) > 1e-6


def test_random_features_with_a_scale_for_every_row_do_not_win_by_fitting_them():
    def winner(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(40, 20))
        return method(default().fit(X, X[:, :10].sum(1) + 2 * rng.normal(size=40)))[0]

    assert [winner(seed) for seed in range(3)].count("table") >= 2


def test_growth_is_not_dropped_early_while_no_method_has_found_anything(advanced):
    QTNNRegressor(effort=0.3, random_state=0).fit(points(700), noise(700))
    (growth,) = (each for each in advanced if each.plan.settings.resolved["solver"] == "lm")
    assert growth.run.progress >= 0.25


def test_growth_is_not_dropped_early_while_a_nearest_neighbour_beats_every_method():
    def ripples(X):
        return 4 * X[:, 0] + 0.5 * np.sin(900 * X[:, 0]) - 2

    model = default().fit(X := points(2000, 1), ripples(X))
    assert method(model) == ("function", "lm")
    assert error(model, ripples) < 0.01


def growth_scales(advanced):
    chosen = (each.plan.settings.resolved for each in advanced)
    return [each["target_transform"] for each in chosen if each["solver"] == "lm"]


def test_growth_that_is_beaten_early_fits_only_the_scale_that_suited_the_random_features(advanced):
    default(effort=0.1).fit(X := points(60), np.exp(8 * X[:, 0] - 5 * X[:, 1] * X[:, 2]))
    assert growth_scales(advanced) == ["log"]


def test_growth_that_lasts_tries_both_scales(advanced):
    X = points(700, 2)
    default(preset="function").fit(X, np.abs(X[:, 0] - X[:, 1]) + 0.1)
    assert set(growth_scales(advanced)) == {"log", None}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda X: (1 + X[:, 0]) ** 9 * (1 + X[:, 1]) ** -4 * (1 + X[:, 2]) ** 2.5, "log"),
        (lambda X: np.sin(6 * X).sum(1) + 3, None),
    ],
)
@pytest.mark.parametrize("preset", ["auto", "function"])
def test_the_logarithm_is_taken_where_it_predicts_better(function, expected, preset):
    model = default(preset=preset).fit(X := points(60), function(X))
    assert model.settings_["target_transform"] == expected


def test_a_logarithm_that_was_not_asked_for_keeps_the_mean():
    X = points(50, 4)
    y = np.exp(3 * X.sum(1) + 0.05 * noise(50))
    model = default(preset="function").fit(X, y)
    assert model.settings_["target_transform"] == "log"
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=1e-6)


@pytest.mark.parametrize("solver", ["lm", "random_features"])
def test_a_named_solver_is_the_one_that_runs(solver, advanced):
    model = default(preset="function", solver=solver, effort=0.1).fit(X := points(40), smooth(X))
    assert model.settings_["solver"] == solver
    assert not advanced  # nothing was compared
    assert (model.n_params_ > 1000) == (solver == "random_features")


@pytest.mark.parametrize("options", [{"preset": "table"}, {"depth": 3}, {"alpha": 0.1}], ids=str)
def test_random_features_name_the_settings_that_they_need(options):
    with pytest.raises(ValueError, match="solver='random_features' needs depth=2"):
        default(solver="random_features", **options).fit(X := points(40), smooth(X))


def test_where_every_candidate_diverges_the_error_says_so():
    model = default(solver="adam", learning_rate_init=30.0, effort=0.1)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X := points(40), smooth(X))


def test_callbacks_see_only_the_winner_and_change_nothing():
    class Counter(Callback):
        fits = 0

        def on_train_begin(self, net, **kwargs):
            Counter.fits += 1

    y = smooth(X := points(40))
    watched, plain = default(callbacks=[Counter()]).fit(X, y), default().fit(X, y)
    assert Counter.fits == 1
    np.testing.assert_array_equal(watched.predict(X), plain.predict(X))


def test_given_validation_rows_decide():
    X, X_val = points(60), points(60, seed=3)
    frame = pd.DataFrame(X)
    model = default().fit(frame, smooth(X), X_val=pd.DataFrame(X_val), y_val=smooth(X_val))
    assert method(model) == ("function", "random_features")


@pytest.mark.parametrize("through_a_file", [False, True])
def test_a_warm_start_chooses_again_once_its_rows_have_grown(through_a_file, tmp_path):
    X = points(60)
    model = default(preset="table", warm_start=True).fit(X[:30], smooth(X[:30]))
    # As if "auto" had made this choice.
    model._model.record.asked["preset"] = model.preset = "auto"
    for n_rows, expected in [(33, "table"), (36, "table"), (39, "function")]:
        if through_a_file:
            model.save(tmp_path / "model")
            model = load(tmp_path / "model")
        assert method(model.fit(X[:n_rows], smooth(X[:n_rows])))[0] == expected
    assert error(model.fit(X, smooth(X))) < 0.01


def test_a_warm_start_whose_method_wins_again_keeps_its_network():
    X, y = load_diabetes(return_X_y=True)
    model = QTNNRegressor(warm_start=True, random_state=0).fit(X[:250], y[:250])
    scale = model.to_torch().inputs.scale
    assert method(model.fit(X, y)) == ("table", "muon")
    assert model.to_torch().inputs.scale.equal(scale)


@pytest.mark.parametrize(("hard_for_both", "growth_wins"), [(False, False), (True, True)])
def test_one_row_that_is_hard_for_the_ensemble_alone_does_not_decide(hard_for_both, growth_wins):
    plan = SimpleNamespace(settings=SimpleNamespace(solver=SimpleNamespace(grows=False)))

    def entry(losses, n_held):
        candidate = SimpleNamespace(run=SimpleNamespace(is_done=True), plan=plan)
        return Entry(None, candidate, losses=losses, weight=1.0 * (np.arange(800) < n_held))

    ensemble, growth = np.random.default_rng(0).exponential(size=(2, 800)) * [[1], [1.4]]
    ensemble[0], growth[0] = 100, 30 if hard_for_both else 1
    assert entry(growth, 100).over(entry(ensemble, 800)) < 1
    assert entry(growth, 100).beats(entry(ensemble, 800)) == growth_wins
