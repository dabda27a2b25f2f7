from types import SimpleNamespace

import pytest
from sklearn.base import clone


@pytest.fixture
def paths(monkeypatch):
    """A record of each path, whose models take one step of training."""
    calls = []

    def fit_path(estimator, X, y, budgets, **params):
        calls.append(SimpleNamespace(X=X, y=y, budgets=budgets, params=params))
        brief = (clone(estimator).set_params(max_params=b, max_iter=1) for b in budgets)
        return [model.fit(X, y, **params) for model in brief]

    monkeypatch.setattr("sklearn_gtnn.model_selection._path.fit_path", fit_path)
    return calls
