"""The cost of training and predicting, as ratios to bare loops and peers, on one thread.

Each pair is timed in turns, and the least time of each is kept.
"""

import time
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from harness import command_line, run, timed
from scipy.linalg import blas, cholesky
from sklearn.neural_network import MLPRegressor
from skorch import NeuralNetRegressor
from skorch.callbacks import Callback

from sklearn_gtnn import QTNNRegressor
from sklearn_gtnn.datasets import make_gaussian_peaks
from sklearn_gtnn.neurons import Quadratic
from sklearn_gtnn.nn import Architecture, Network
from sklearn_gtnn.training.gauss_newton.levenberg_marquardt import LevenbergMarquardt
from sklearn_gtnn.training.penalty import Penalty
from sklearn_gtnn.training.rows import Rows

X, Y = make_gaussian_peaks(2048)
X32, Y32 = torch.tensor(X).float(), torch.tensor(Y[:, None]).float()


def ratio(first: Callable, second: Callable, turns: int = 5) -> dict:
    a, b = np.min([(timed(first), timed(second)) for _ in range(turns)], axis=0)
    return {"ratio": a / b, "seconds": f"{a:.3g} / {b:.3g}"}


def network(width: int = 100, **options) -> Network:
    shape = Architecture(n_inputs=1, neurons=(Quadratic(),), widths=(width,))
    return Network(shape, **{"start": "paper", **options})


def fit(epochs: int, batch_size: int | None = None, **options) -> QTNNRegressor:
    options = {
        "width": 100,
        "max_iter": epochs,
        "batch_size": batch_size,
        "device": "cpu",
        **options,
    }
    return QTNNRegressor(preset="paper", **options).fit(X, Y)


def bare_loop(epochs: int, batch_size: int | None = None) -> None:
    module = network()
    optimizer = torch.optim.Adam(module.parameters(), 1e-2, fused=True)
    for _ in range(epochs):
        batches = [(X32, Y32)]
        if batch_size:
            order = torch.randperm(len(X32))
            batches = zip(X32[order].split(batch_size), Y32[order].split(batch_size), strict=True)
        for x, y in batches:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(module(x), y).backward()
            optimizer.step()


def full_batch_over_bare_loop() -> dict:
    return ratio(lambda: fit(500), lambda: bare_loop(500))


def batches_of_256_over_bare_loop() -> dict:
    return ratio(lambda: fit(150, 256), lambda: bare_loop(150, 256))


def stock_skorch_over_full_batch() -> dict:
    options = {"optimizer": torch.optim.Adam, "batch_size": -1, "train_split": None, "verbose": 0}
    return ratio(
        lambda: NeuralNetRegressor(network(), max_epochs=100, **options).fit(X32, Y32),
        lambda: fit(100),
        3,
    )


class Stopwatch(Callback):
    def on_epoch_end(self, net, **kwargs) -> None:
        net.history.record("time", time.perf_counter())


def last_over_first_of_20000_epochs() -> dict:
    history = fit(20_000, width=2, callbacks=[Stopwatch()]).net_.history
    durations = [b - a for a, b in pairwise(history[:, "time"])]
    last, first = np.median(durations[-2000:]), np.median(durations[:2000])
    return {"ratio": last / first, "seconds": f"{last:.3g} / {first:.3g}"}


def lm_step_over_gram_and_cholesky() -> dict:
    x, y = map(torch.tensor, make_gaussian_peaks(8000))
    optimizer = LevenbergMarquardt(
        network(200, start="stable", dtype=torch.float64), np.random.default_rng(0)
    )
    optimizer.start(Rows(x, y[:, None], torch.ones_like(x)[None]).normalized(), Penalty())
    jacobian = np.asfortranarray(np.random.default_rng(0).normal(size=(8000, 1001)))

    def bare() -> None:
        cholesky(blas.dsyrk(1.0, jacobian, trans=1), check_finite=False)

    # Totals, so that rejected trials count too.
    steps, bares = np.sum([(timed(optimizer.step), timed(bare)) for _ in range(12)], axis=0) / 12
    return {"ratio": steps / bares, "seconds": f"{steps:.3g} / {bares:.3g}"}


def one_row_over_mlp() -> dict:
    x = np.random.default_rng(0).normal(size=(200, 10))
    ours = QTNNRegressor(preset="paper", max_params=2000, max_iter=5, device="cpu").fit(x, x[:, 0])
    mlp = MLPRegressor(hidden_layer_sizes=(166,)).partial_fit(x, x[:, 0])
    return ratio(
        *(lambda m=model: [m.predict(x[:1]) for _ in range(1000)] for model in (ours, mlp))
    )


MEASURES = {
    measure.__name__: measure
    for measure in (
        full_batch_over_bare_loop,
        batches_of_256_over_bare_loop,
        stock_skorch_over_full_batch,
        last_over_first_of_20000_epochs,
        lm_step_over_gram_and_cholesky,
        one_row_over_mlp,
    )
}

if __name__ == "__main__":
    tasks = [{"measure": name} for name in MEASURES]
    print(
        run("speed", lambda measure: MEASURES[measure](), tasks, command_line(__doc__).parse_args())
    )
