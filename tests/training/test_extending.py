"""A solver and a loss are each one class and one registry entry, as docs/architecture.md says."""

import numpy as np
import pytest
import torch
from helpers import CUT_SHORT, quick

from sklearn_gtnn.training.losses import LOSSES, Loss
from sklearn_gtnn.training.rows import Batches
from sklearn_gtnn.training.solvers import SOLVERS, Solver

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)


class Descent(Solver):
    takes_batches = has_learning_rate = True

    def make_optimizer(self):
        return torch.optim.SGD(self.network.parameters(), self.options.learning_rate_init, 0.9)

    def batches(self, rows):
        return Batches(rows, self.options.batch_size, self.rng)

    def step(self, rows, on_gradients):
        self.network.zero_grad()
        step = self.backpropagate(rows, self.network.chunk_rows)
        self.optimizer.step()
        return step


class AbsoluteError(Loss):
    estimates_mean, degree = False, 1

    def measure(self, outputs, rows):
        errors = outputs - rows.y
        return (errors.abs() * rows.weight).sum((0, 1)), errors.sign() * rows.weight / 2


def test_a_new_solver(data, monkeypatch):
    monkeypatch.setitem(SOLVERS, "descent", Descent)
    model = quick(solver="descent", learning_rate_init=0.05).fit(*data)
    assert model.partial_fit(*data).score(*data) > 0.9


def test_a_new_loss(monkeypatch):
    monkeypatch.setitem(LOSSES, "mine", AbsoluteError)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(2000, 1)), rng.exponential(size=2000)
    model = quick(loss="mine", max_iter=20, early_stopping=False).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(np.log(2), abs=0.08)
    with pytest.raises(ValueError, match="solver='lm' needs the squared error"):
        quick(loss="mine", solver="lm").fit(X, y)
