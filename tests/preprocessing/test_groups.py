"""Copies and near-copies are held out together, and other rows aren't."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import CUT_SHORT, quick, samples_of
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss

from sklearn_gtnn import QTNNRegressor

pytestmark = pytest.mark.filterwarnings(CUT_SHORT, "ignore:The rows are copies")
rng = np.random.default_rng(0)


def groups_of(X):
    samples = samples_of(X, np.random.default_rng(0).normal(size=len(X)))
    return samples.groups[samples.places]


def visits(n_subjects, n_visits, n_inputs, jitter):
    """The rows, each one's subject, and the inputs of those subjects and of 1,000 more."""
    rng = np.random.default_rng(1)
    subjects = rng.normal(size=(n_subjects + 1000, n_inputs))
    owner = np.repeat(np.arange(n_subjects), n_visits)
    return subjects[owner] + jitter * rng.normal(size=(len(owner), n_inputs)), owner, subjects


@pytest.mark.parametrize(
    "sizes",
    [
        (100, 8, 5, 0.02),
        (100, 2, 5, 0.01),
        (20, 60, 5, 0.02),
        (100, 8, 40, 0.05),
        (100, 8, 1, 0),
        (200, np.arange(200) % 9 + 1, 4, 0.01),
    ],
    ids=["usual", "pairs", "long", "wide", "exact", "uneven"],
)
def test_a_subjects_rows_share_a_group(sizes):
    X, owner, _ = visits(*sizes)
    groups = groups_of(X * np.logspace(-3, 6, X.shape[1]))
    assert pd.Series(groups).groupby(owner).nunique().max() == 1
    assert len(set(groups)) > 0.9 * sizes[0]


@pytest.mark.parametrize(
    "X",
    [
        rng.random((2000, 1)),
        rng.normal(size=(2000, 2)),
        np.exp(3 * rng.normal(size=(1000, 1))),
        np.linspace(0, 1, 2000)[:, None],
        np.array(list(product(range(40), repeat=2)), float),
        np.array(list(product(np.logspace(0, 6, 7), repeat=3))),
        1.0 * rng.integers(26, size=(5000, 2)),
        np.array([1.0, 2, 5, 10, 20, 50, 100, 200])[rng.integers(8, size=(1400, 2))],
        np.repeat(2.0 ** np.arange(8), 22)[:, None],
        np.eye(12)[rng.integers(12, size=600)],
        make_blobs(500, 10, centers=10, random_state=0)[0],
    ],
    ids=[
        "line",
        "plane",
        "skewed",
        "even",
        "grid",
        "decades",
        "integers",
        "uneven",
        "doses",
        "one-hot",
        "blobs",
    ],
)
def test_dense_samples_and_grids_stay_ungrouped(X):
    assert len(set(groups_of(X))) == len(X)


def test_inputs_that_many_rows_share_form_no_group():
    X = np.r_[np.zeros((150, 3)), rng.normal(size=(150, 3))]
    assert len(set(groups_of(X))) == 300


def test_the_users_groups_overrule_the_clusters():
    X, owner, _ = visits(50, 4, 3, 0.001)
    assert samples_of(X, owner, groups=np.arange(200) % 7).n_groups == 7


@pytest.mark.parametrize("preset", ["auto", "table", "function"])
def test_the_score_and_the_intervals_are_those_of_new_subjects(preset):
    X, owner, subjects = visits(60, 5, 4, 0.005)
    y = subjects[:, 0] + np.random.default_rng(2).normal(size=len(subjects))
    model = QTNNRegressor(preset=preset, effort=0.3, random_state=0).fit(X, y[owner])
    low, high = model.predict_interval(subjects[60:]).T
    assert np.mean((low <= y[60:]) & (y[60:] <= high)) > 0.75
    assert model.oob_score_ < 0.7  # The best that any model can do is 0.5.
    # A Gaussian process takes each subject for fine detail of the function, and so learns no trend.
    assert model.score(subjects[60:], y[60:]) > (-0.2 if preset == "function" else 0.2)


def test_a_warning_says_how_to_learn_each_subject():
    X, owner, _ = visits(40, 10, 2, 0)
    y = np.random.default_rng(2).normal(size=40)[owner] + np.resize([0.1, -0.1], 400)
    with pytest.warns(UserWarning, match=r"near-copies of \d+ inputs.*groups=np.arange"):
        grouped = quick(n_estimators=8).fit(X, y)
    assert grouped.oob_score_ < 0.3
    assert quick(n_estimators=8).fit(X, y, groups=np.arange(400)).oob_score_ > 0.8


def test_random_features_that_end_by_learning_each_subject_lose_to_the_ensemble():
    rng = np.random.default_rng(2)
    subjects, owner = rng.normal(size=(1040, 5)), np.repeat(np.arange(40), 5)
    y = subjects[:, 0] + rng.normal(size=1040)
    X, noise = subjects[owner] + 0.001 * rng.normal(size=(200, 5)), 0.01 * rng.normal(size=200)
    model = QTNNRegressor(random_state=2).fit(X, y[owner] + noise)
    assert model.score(subjects[40:], y[40:]) > 0.2


def test_probabilities_for_new_subjects_beat_a_coin():
    X, owner, subjects = visits(100, 8, 5, 0.02)
    y = np.random.default_rng(2).random(len(subjects)) < 1 / (1 + np.exp(-1.5 * subjects[:, 0]))
    model = quick(loss="log_loss", n_estimators=8).fit(X, y[owner])
    assert log_loss(y[100:], model.predict(subjects[100:])) < np.log(2)


def test_a_subjects_name_gets_no_target_mean():
    X, owner, subjects = visits(100, 6, 3, 0.005)
    frame = pd.DataFrame(X, columns=[*"abc"]).assign(name=[f"p{each}" for each in owner])
    model = quick(max_iter=3).fit(frame, subjects[owner, 0] + rng.normal(size=100)[owner])
    assert model.feature_types_[-1] == "ignored"
