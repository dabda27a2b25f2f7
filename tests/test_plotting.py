import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import CUT_SHORT, quick
from matplotlib import pyplot
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_gtnn import FNNRegressor, count_params
from sklearn_gtnn.plotting import BudgetDisplay, FitDisplay, LossDisplay, MeshDisplay

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_a_slice_holds_the_other_features_at_their_median():
    X = np.random.default_rng(0).normal(size=(51, 3))
    model = LinearRegression().fit(X, X @ [1, 10, 100])
    display = FitDisplay.from_estimator(
        model, X, lambda X: X @ [1, 10, 101], features=(2, 0), resolution=5
    )
    across, up = display.grid.axes
    np.testing.assert_allclose(
        display.prediction, 100 * across + up[:, None] + 10 * np.median(X[:, 1])
    )
    np.testing.assert_allclose(display.error, np.tile(-across, (5, 1)))
    assert (display.ax_[1].get_xlabel(), display.ax_[1].get_ylabel()) == ("x2", "x0")


@pytest.mark.parametrize("library", [pd, pl])
def test_errors_at_the_rows_of_a_mixed_frame(data, library):
    X, y = data
    frame = library.DataFrame({"kind": ["a", "b", "b"] * 80, "size": X[:, 0]})
    model = quick(max_iter=2).fit(frame, y)
    display = FitDisplay.from_estimator(model, frame, y, features="size")
    np.testing.assert_allclose(display.ax_[1].lines[0].get_ydata(), model.predict(frame) - y)
    assert set(display.grid.table["kind"]) == {"b"}
    with pytest.raises(ValueError, match="must be numeric"):
        FitDisplay.from_estimator(model, frame, y)


def test_the_mesh_marks_the_kink():
    X = np.linspace(0, 10, 200)[:, None]
    model = FNNRegressor(preset="function", width=1, depth=2, activation="relu", random_state=0)
    display = MeshDisplay.from_estimator(model.fit(X, np.maximum(X[:, 0] - 3.3, 0)), X)
    assert [line[0, 0] for line in display.ax_.collections[0].get_segments()] == pytest.approx(
        [3.3], abs=0.01
    )


def test_the_mesh_of_a_deep_member_has_a_contour_for_each_neuron_that_switches(data):
    display = MeshDisplay.from_estimator(
        quick().fit(*data), data[0], layer=1, member=1, resolution=20
    )
    switches = (display.transforms.min((0, 1)) < 0) & (display.transforms.max((0, 1)) > 0)
    assert len(display.ax_.collections) - 1 == switches.sum() > 0


def test_loss_curves(data):
    pipeline = Pipeline([("net", quick(max_iter=3))]).fit(*data)
    curves = [list(line.get_ydata()) for line in LossDisplay.from_estimator(pipeline).ax_.lines]
    assert curves == [pipeline[0].loss_curve_, pipeline[0].validation_loss_curve_]


@pytest.mark.parametrize(
    ("grid", "sizes"),
    [
        ({"net__max_params": [99, 50]}, [50, 99]),
        ({"net__width": [2, 4]}, [count_params("fan", 3, w) for w in (2, 4)]),
    ],
)
def test_errors_against_sizes(data, grid, sizes):
    model = Pipeline([("net", quick("paper", width="auto", max_iter=2))])
    grid = grid | {"net__neuron": ["affine", "fan"]}
    search = GridSearchCV(model, grid, cv=2, scoring="neg_mean_squared_error").fit(*data)
    curves = BudgetDisplay.from_search(search).curves
    assert list(curves["neuron=fan"][:, 0]) == sizes
    assert min(curve[:, 1].min() for curve in curves.values()) == -search.best_score_
