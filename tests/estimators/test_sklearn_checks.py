import inspect
import re

import pytest
from helpers import CUT_SHORT
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_gtnn import CTNNRegressor, FNNRegressor, GTNNRegressor, QTNNRegressor, TTNNRegressor

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)

CLASSES = [QTNNRegressor, CTNNRegressor, TTNNRegressor, FNNRegressor, GTNNRegressor]
BRIEF = [
    {"preset": "auto", "effort": 0.05, "max_iter": 4},
    {"preset": "table", "max_iter": 4},
    {"preset": "function", "effort": 0.05, "max_iter": 2},
    {"preset": "paper", "max_iter": 30},
]
# With no ceiling, so that a fit runs to its end.
WHOLE = TTNNRegressor(preset="function", effort=0.05)
LOSSES = [
    QTNNRegressor(max_iter=4, n_estimators=2, loss=loss, quantile=0.5)
    for loss in ("poisson", "gamma", "absolute_error", "quantile")
]


def expected_failures(estimator):
    reason = "It passes negative targets, whatever the positive_only tag says."
    return {"check_regressor_multioutput": reason} if estimator.loss in ("poisson", "gamma") else {}


# The classes differ only in their neuron, so each meets "auto" and one of the other presets.
@parametrize_with_checks(
    [WHOLE, *LOSSES, *(cls(**BRIEF[i]) for n, cls in enumerate(CLASSES) for i in (0, 1 + n % 3))],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
def test_column_names(cls):
    check_dataframe_column_names_consistency(cls.__name__, cls(max_iter=2))


@pytest.mark.parametrize("cls", CLASSES)
def test_docstring_lists_the_signature(cls):
    section = inspect.getdoc(cls).split("Attributes\n")[0]
    parameters = inspect.signature(cls).parameters
    assert set(re.findall(r"^(\w+) : ", section, re.MULTILINE)) == set(parameters)
    assert all(parameter.kind is parameter.KEYWORD_ONLY for parameter in parameters.values())
