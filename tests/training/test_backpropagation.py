import numpy as np
import pytest
import torch
from helpers import NEURONS, Lorentzian, quick, random_network, random_rows
from skorch.callbacks import Callback

from sklearn_gtnn.neurons import Cubic, Quadratic, Trigonometric
from sklearn_gtnn.training.backpropagation import is_written_out
from sklearn_gtnn.training.losses import SquaredError
from sklearn_gtnn.training.member_groups import MemberGroups
from sklearn_gtnn.training.rows import Rows
from sklearn_gtnn.training.solvers import adam, adamw
from sklearn_gtnn.training.solvers.muon import MuonAndAdamW

KNOWN = [
    n for n in NEURONS if is_written_out(random_network([n], (2,), activation="silu").architecture)
]


@pytest.mark.parametrize("neuron", KNOWN, ids=repr)
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"embedded": True},
        {"embedded": True, "n_periodic": 2, "n_waves": 3, "n_outputs": 2},
        {"embedded": True, "n_periodic": 1, "n_waves": 3, "n_outputs": 2, "signs": (1, 0, -1)},
        {"embedded": True, "signs": (1, 1, -1)},
    ],
    ids=str,
)
def test_gradients_are_autograds(neuron, shape):
    widths = (4, 5) if 0 in shape.get("signs", [0]) else (5,)
    network = random_network(
        [neuron] * len(widths), widths, activation="silu", n_members=3, **shape
    )
    rows, loss = random_rows(17, shape.get("n_outputs", 1)), SquaredError()
    rows = Rows(rows.x, rows.y, torch.cat([rows.weight.roll(k) for k in range(3)]))
    outputs = network.member_outputs(rows.x)
    losses, signal = loss.measure(outputs.detach(), rows)
    outputs.backward(signal)
    expected = {n: None if n == "skip.weight" else p.grad for n, p in network.named_parameters()}
    network.zero_grad()
    step = MemberGroups(network, loss, n_threads=2).backpropagate(rows)
    torch.testing.assert_close(step, (losses, outputs.detach()))
    torch.testing.assert_close({n: p.grad for n, p in network.named_parameters()}, expected)


def test_weights_whose_memory_a_callback_replaces_are_still_the_ones_trained(data):
    class Mover(Callback):
        def on_batch_begin(self, net, **kwargs):
            for parameter in net.module_.parameters():
                parameter.data = parameter.data.clone()

    moved, plain = (quick(callbacks=chain, max_iter=3, tol=1) for chain in ([Mover()], None))
    np.testing.assert_array_equal(*(model.fit(*data).predict(data[0]) for model in (moved, plain)))


def test_other_neurons_keep_autograd():
    class Changed(Quadratic):
        def psi(self, z):
            return z * z

    assert len(KNOWN) == 6
    for neuron in (Changed(), Lorentzian(), Cubic("full"), Trigonometric(2)):
        assert not is_written_out(random_network([neuron], (2,), activation="silu").architecture)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_seed_gives_one_model_on_any_number_of_threads(monkeypatch):
    X = np.random.default_rng(0).normal(size=(5003, 3))
    model, found, asked = quick(batch_size=1300, n_estimators=4, width=7, max_iter=3), [], []
    for n_threads in (1, 3):
        monkeypatch.setattr(adam, "allowed_threads", lambda n=n_threads: asked.append(n) or n)
        found.append(model.fit(X, np.sin(X).sum(1)).predict(X))
    assert asked == [1, 3]
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("is_matrix", [False, True])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 5, 3)])
def test_numpy_moves_the_weights_as_torch_does(is_matrix, shape, monkeypatch):
    def moved(small):
        monkeypatch.setattr(adamw, "_SMALL", small)
        weights = torch.ones(shape, dtype=torch.float64)
        group = {"params": [weights], "weight_decay": 0.3, "is_matrix": is_matrix}
        optimizer = MuonAndAdamW([group], {"lr": 0.1, "betas": (0.9, 0.95)})
        for gradient in torch.tensor(np.random.default_rng(0).normal(size=(4, *shape))):
            weights.grad = gradient
            optimizer.step()
        return weights

    torch.testing.assert_close(moved(small=100), moved(small=0))
    assert (moved(small=100) - 1).abs().mean() > 0.05
