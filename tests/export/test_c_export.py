import ctypes
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from helpers import CUT_SHORT, NEURONS, Lorentzian, brief, quick

from sklearn_gtnn.nn import ACTIVATIONS

pytestmark = [
    pytest.mark.filterwarnings(CUT_SHORT),
    pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler"),
]
FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]
BUILT_IN = NEURONS[:-1]
RECIPES = {
    "relu": {"neuron": BUILT_IN[0::5]},
    "softplus": {"neuron": BUILT_IN[1::5], "loss": "poisson"},
    "elu": {"neuron": BUILT_IN[2::5], "loss": "quantile", "quantile": [0.52, 0.48, 0.5]},
    "gelu": {"neuron": BUILT_IN[3::5], "loss": "absolute_error", "target_transform": "asinh"},
    "identity": {"neuron": BUILT_IN[4]},
    "logistic": {"preset": "paper", "depth": 3, "width": 4, "neuron": "cubic"},
    "tanh": {"preset": "function", "neuron": "trigonometric", "max_params": None},
    "silu": {"preset": "function", "target_transform": "log", "depth": 3},
}


def assert_c_agrees(model, X, folder):
    model.export_c(folder / "drag.c", name="drag")
    subprocess.run(["cc", *FLAGS, "drag.c", "-o", "drag.so", "-lm"], cwd=folder, check=True)
    library = ctypes.CDLL(folder / "drag.so")
    methods = {"drag_predict": model.predict, "drag_gradient": model.predict_gradient}
    for name, method in methods.items():
        expected = method(X).reshape(len(X), -1)
        found = np.zeros(expected.shape)
        for row, result in zip(np.ascontiguousarray(X), found, strict=True):
            library[name](row.ctypes, result.ctypes)
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_c_equals_predict_and_its_gradient(data, activation, tmp_path):
    X, y = np.c_[data[0] * [1, 5, 0.2] + 1, np.ones(240)], data[1] + 4
    X[::9, 0], X[::7, 2] = np.nan, -999
    model = brief(**RECIPES[activation], activation=activation).fit(X, y.clip(3.5))
    assert_c_agrees(model, np.r_[X[:20], 3 * X[:20], X[:5] * [1, np.nan, 1, 1]], tmp_path)


def test_several_outputs_of_a_screened_table(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 150))
    X[::5, 40] = np.nan
    model = quick(max_iter=2).fit(X, np.tanh(np.c_[X[:, 7], np.nan_to_num(X[:, 40])]))
    assert model.feature_types_[0] == "ignored"
    assert_c_agrees(model, X[:10], tmp_path)


@pytest.mark.parametrize("loss", ["squared_error", "gamma"])
def test_segments_that_are_recentred_apart(data, loss, tmp_path):
    X = np.c_[data[0], np.arange(240) % 3]
    model = quick(max_iter=3, loss=loss).fit(X, np.c_[50 ** X[:, 3], X[:, 0] + 2] * (4 + X[:, 1:2]))
    assert model.to_torch().outputs.steps is not None
    assert_c_agrees(model, np.c_[X[:40, :3], np.linspace(0, 2, 40)], tmp_path)


def test_no_text_of_the_users_reaches_the_code(data, tmp_path):
    frame = pd.DataFrame(data[0], columns=["*/ mark", "mark\n#error", "märk"])
    model = quick(max_iter=1).fit(frame, data[1])
    model.export_c(tmp_path / "model.c")
    source = (tmp_path / "model.c").read_text("ascii")
    assert "void model_predict(const double *x, double *y)" in source
    assert "mark" not in source
    for name in ("", "2d", "a b", "a\n", "é", "a;b", None):
        with pytest.raises(ValueError, match="C identifier"):
            model.export_c(tmp_path / "model.c", name)
    assert (tmp_path / "model.c").read_text("ascii") == source


def test_what_c_cannot_hold_is_named(data, tmp_path):
    with pytest.raises(ValueError, match="built-in neurons, and not Lorentzian"):
        quick(neuron=Lorentzian(), max_iter=1).fit(*data).export_c(tmp_path / "model.c")
    with pytest.raises(ValueError, match="hold categories"):
        quick(max_iter=1).fit([["a"], ["b"]] * 9, [0, 1] * 9).export_c(tmp_path / "model.c")
    assert not any(tmp_path.iterdir())
