"""Target means, unknown values, and groups."""

import numpy as np
import pandas as pd
import pytest
from helpers import CUT_SHORT, coverage, quick
from sklearn import config_context
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_val_score

pytestmark = pytest.mark.filterwarnings(CUT_SHORT, "ignore:Column .* mostly holds levels")

TARGETS = {
    "binary": lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean),
    "rare": lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean**6),
    "stars": lambda rng, mean: 1.0 + rng.binomial(4, mean),
    "counts": lambda rng, mean: 1.0 * rng.poisson(5 * mean),
    "lookup": lambda rng, mean: mean,
    "continuous": lambda rng, mean: mean + 0.3 * rng.normal(size=len(mean)),
}


def named(codes):
    return pd.DataFrame({"level": [f"p{code}" for code in codes]})


@pytest.mark.parametrize(
    ("n_levels", "kind", "has_idle_column"),
    [
        (2, "counts", True),
        (30, "stars", True),
        (100, "binary", False),
        (400, "rare", False),
        (1000, "lookup", False),
        (1500, "continuous", True),
    ],
)
def test_a_target_by_category_is_level_with_the_group_means(n_levels, kind, has_idle_column):
    rng = np.random.default_rng(n_levels)
    codes = rng.integers(n_levels, size=12_000)
    y, frame = TARGETS[kind](rng, rng.uniform(0.05, 0.95, n_levels)[codes]), named(codes)
    if has_idle_column:
        frame["idle"] = rng.integers(2, size=len(y))
    train, test = slice(4000), slice(4000, None)
    means = pd.Series(y[train]).groupby(codes[train]).mean().reindex(codes[test])
    expected = r2_score(y[test], means.fillna(y[train].mean()))
    model = quick(max_iter=40 if n_levels < 200 else 10).fit(frame[train], y[train])
    assert model.score(frame[test], y[test]) > expected - 0.02


def test_a_frequency_table_is_the_rows_that_it_counts():
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=1500)
    rows = named(codes).assign(y=1.0 * (rng.random(1500) < rng.random(60)[codes]))
    table = rows.value_counts().reset_index()
    expected = quick(max_iter=2).fit(rows[["level"]], rows.y).predict(table[["level"]])
    model = quick(max_iter=2).fit(table[["level"]], table.y, table["count"] / 1500)
    np.testing.assert_array_equal(model.predict(table[["level"]]), expected)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_exposures_leak_nothing_into_validation_or_target_means(loss):
    """The levels have no effect, and a leak would make the model follow their chance means."""
    rng = np.random.default_rng(0)
    frame, days = named(rng.integers(300, size=1500)), rng.integers(1, 366, 1500)
    rate = rng.poisson(days / 100) / days
    model = quick(loss=loss, n_estimators=8).fit(frame, rate, days)
    sums = pd.DataFrame({"events": rate * days, "days": days}).groupby(frame.level).transform("sum")
    assert model.predict(frame).std() < 0.5 * (sums.events / sums.days).std()


def test_copies_of_a_row_do_not_make_its_id_a_feature(data):
    X, y = data
    frame = named(range(240)).assign(a=X[:, 0])
    weight = np.random.default_rng(0).poisson(1, 240)
    assert list(quick(max_iter=1).fit(frame, y, weight).feature_types_) == ["ignored", "number"]


@pytest.fixture(scope="module")
def houses():
    """Rare cities are dear, and the price grows as the square of the size."""
    rng = np.random.default_rng(0)
    city, size = np.minimum(rng.geometric(0.12, 2400), 45), rng.normal(size=2400)
    frame = named(city).assign(size=size, kind=rng.choice(["flat", "house"], 2400, p=[0.8, 0.2]))
    y = city / 8 + size**2 + 2 * (frame.kind == "house") + 0.2 * rng.normal(size=2400)
    return frame, y.to_numpy()


@pytest.fixture(scope="module", params=["table", "function"])
def fitted(houses, request):
    return quick(request.param, max_params=None).fit(houses[0][:1200], houses[1][:1200])


@pytest.mark.parametrize(
    "unknown",
    [
        {"level": "NEW"},
        {"level": None},
        {"size": np.nan},
        {"kind": "boat"},
        {"size": np.nan, "kind": None},
    ],
    ids=str,
)
def test_an_unknown_value_shifts_nothing_and_widens_the_interval(houses, fitted, unknown):
    frame, y = houses[0][1200:].assign(**unknown), houses[1][1200:]
    assert abs(np.mean(fitted.predict(frame) - y)) < 0.15 * y.std()
    assert coverage(fitted, frame, y) > 0.78


@pytest.fixture
def subjects():
    rng = np.random.default_rng(0)
    subject, dose = np.repeat(np.arange(300), 8), rng.normal(size=2400)
    age, own = rng.normal(size=(2, 300))[:, subject]
    y = dose + 0.5 * age + 0.8 * own + 0.2 * rng.normal(size=2400)
    return named(subject).assign(dose=dose, age=age), y, subject


@pytest.mark.parametrize("recipe", [{"n_estimators": 8}, {"preset": "function"}], ids=str)
def test_groups_give_honest_validation_and_intervals(subjects, recipe):
    frame, y, subject = subjects
    old = subject < 200
    model = quick(**recipe).fit(frame[old], y[old], groups=frame.level[old])
    error = np.sqrt(np.mean((model.predict(frame[~old]) - y[~old]) ** 2))
    assert error < 1
    # A leak would give a validation error near the rows' own noise, 0.2.
    assert 0.7 * error < np.sqrt(min(model.validation_loss_curve_)) < 1.6 * error
    assert 0.78 < coverage(model, frame[~old], y[~old]) <= 0.995  # One network holds out 20 groups.
    assert model.feature_types_[0] == "ignored"


def test_ids_that_add_up_are_learned_as_well_as_by_one_hot_ridge():
    rng = np.random.default_rng(0)
    store, item = rng.integers(200, size=(2, 4000))
    X = named(store).assign(item=[f"i{code}" for code in item])
    y = rng.normal(size=200)[store] + rng.normal(size=200)[item] + 0.2 * rng.normal(size=4000)
    errors = quick().fit(X[:3000], y[:3000]).predict(X[3000:]) - y[3000:]
    assert errors.std() < 0.26  # Ridge has 0.215.


def test_groups_are_routed(subjects):
    frame, y, subject = subjects
    with config_context(enable_metadata_routing=True):
        model = quick(max_iter=5).set_fit_request(groups=True)
        scores = cross_val_score(model, frame, y, cv=GroupKFold(2), params={"groups": subject})
    assert scores.min() > 0.5


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([1, 2], {}, r"groups must have shape \(240,\)"),
        (["a", None] * 120, {}, "groups has missing values"),
        ([7] * 240, {"early_stopping": True}, "needs 2 groups"),
    ],
)
def test_bad_groups_are_named(data, groups, options, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(*data, groups=groups)
