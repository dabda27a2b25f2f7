import numpy as np
import pytest
from helpers import CUT_SHORT, PRESETS, quick
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sklearn_gtnn.preprocessing.hold_out import draw_positions, held_out_rows
from sklearn_gtnn.preprocessing.samples import SeenRows, merge_rows

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


@given(
    arrays(float, (12, 3), elements=st.sampled_from([0.0, 1.0, np.nan])),
    arrays(int, 12, elements=st.integers(0, 3)).filter(np.any),
)
def test_weights_and_shuffled_repeats_merge_alike(table, counts):
    x, y = table[:, :2], np.nan_to_num(table[:, 2])
    repeats = np.random.default_rng(0).permutation(np.repeat(np.arange(12), counts))
    weighted, repeated = (
        merge_rows(x[counts > 0], y[counts > 0], counts[counts > 0] * 1.0),
        merge_rows(x[repeats], y[repeats], np.ones(len(repeats))),
    )
    np.testing.assert_equal(vars(weighted), vars(repeated))
    assert weighted.count.sum() == counts.sum()


def test_members_hold_out_different_rows(data):
    samples = merge_rows(*data, np.ones(240))
    positions, _ = draw_positions(samples, SeenRows(), np.random.default_rng(0))
    shares = held_out_rows(samples, positions, 8, 1 / 8)
    assert (shares.sum(0) == 1).all()
    assert (shares.sum(1) == 30).all()


@pytest.mark.parametrize("preset", PRESETS)
def test_rows_of_no_weight_leave_the_clean_fit(data, preset):
    X, y = data
    is_clean = np.arange(240) % 2 == 0
    weighted = quick(preset).fit(X, np.where(is_clean, y, 1e6), is_clean)
    np.testing.assert_array_equal(
        weighted.predict(X), quick(preset).fit(X[is_clean], y[is_clean]).predict(X)
    )


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20])
def test_the_scale_of_weights_does_not_matter(data, factor):
    weight = np.random.default_rng(0).uniform(0.5, 3, 240)
    fits = [quick(max_iter=3).fit(*data, weight * f).predict(data[0]) for f in (1, factor)]
    np.testing.assert_array_equal(*fits)


@pytest.mark.parametrize(
    "recipe",
    [{"preset": "function"}, {"solver": "adam"}, {"solver": "lbfgs"}, {"solver": "lm"}],
    ids=str,
)
def test_weights_set_the_mean(recipe):
    X = np.repeat(np.linspace(0, 1, 20), 2)[:, None]
    model = quick(**recipe, early_stopping=False).fit(X, [0, 1] * 20, [1, 3] * 20)
    assert model.predict(X).mean() == pytest.approx(0.75, abs=0.03)


def test_repeated_rows_are_shared_with_validation():
    rng = np.random.default_rng(0)
    kind, rates = rng.integers(12, size=6000), rng.uniform(0.1, 0.9, 12)
    model = quick(max_iter=200, embedding=None, n_estimators=1).fit(
        np.eye(12)[kind], rng.random(6000) < rates[kind]
    )
    np.testing.assert_allclose(model.predict(np.eye(12)), rates, atol=0.08)


@pytest.mark.parametrize("preset", PRESETS)
def test_two_rows_fit_with_early_stopping_and_one_says_why_not(preset):
    model = quick(preset, early_stopping=True)
    assert np.isfinite(model.fit([[0], [1]], [0, 1]).predict([[0.5]])).all()
    with pytest.raises(ValueError, match="early_stopping=True needs 2 distinct rows"):
        model.fit([[0], [0]], [1, 1])
