import numpy as np
import pytest
from helpers import CUT_SHORT
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from sklearn_gtnn import GTNNRegressor, TTNNRegressor, architecture_grid, count_params
from sklearn_gtnn.metrics import neg_relative_l2_scorer, relative_l2_error

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


def test_candidates_are_plain_networks_that_fill_their_budget(data):
    for params in ParameterGrid(
        architecture_grid([150, 400], neurons=["affine", "fan"], prefix="net")
    ):
        model = (
            Pipeline([("net", GTNNRegressor(preset="table", max_iter=1))])
            .set_params(**params)
            .fit(*data)[0]
        )
        counts = [
            count_params(model.neuron, 3, model.width_[0] + extra, depth=model.depth)
            for extra in (0, 1)
        ]
        assert counts[0] == model.n_params_ <= model.max_params < counts[1]


def test_only_widths_that_fit_are_listed(data):
    grid = ParameterGrid(
        architecture_grid(200, neurons=None, widths=np.array([4, 16, 64]), n_features=3)
    )
    assert [(params["depth"], params["width"]) for params in grid] == [(2, 4), (2, 16), (3, 4)]
    assert TTNNRegressor(max_iter=1, **grid[1]).fit(*data).n_params_ == 145


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"widths": [4]}, "needs n_features"),
        ({"depths": [1]}, "depths"),
        ({"n_features": 500}, "No candidate"),
    ],
)
def test_bad_grids_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        architecture_grid(100, **arguments)


def test_relative_error_by_hand():
    assert relative_l2_error([1, 2], [[1], [0]], sample_weight=[12, 1]) == 0.5
    assert relative_l2_error([[3, 0], [0, 4]], [[3, 1], [0, 4]]) == pytest.approx(0.2)
    assert neg_relative_l2_scorer(DummyRegressor().fit([[0]], [3]), [[0], [0]], [3, 4]) == -0.2
    with pytest.raises(ValueError, match="all zero"):
        relative_l2_error([0, 0], [1, 1])
