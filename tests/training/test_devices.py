"""Device handling. Without a GPU, meta tensors stand in for one: they hold no values, so any wait
on the device raises, and a dispatch mode rejects operands that were left on the CPU."""

import pickle

import numpy as np
import pytest
import torch
from helpers import CUT_SHORT, NEURONS, PRESETS, quick, random_network, random_rows
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sklearn_gtnn import GTNNRegressor
from sklearn_gtnn.neurons import Quadratic
from sklearn_gtnn.nn.scaling import OutputScaler
from sklearn_gtnn.settings.devices import choose_device
from sklearn_gtnn.settings.parameters import check_parameters
from sklearn_gtnn.settings.resolve import resolve_settings
from sklearn_gtnn.settings.sizing import Problem
from sklearn_gtnn.training import memory
from sklearn_gtnn.training.gauss_newton.jacobian import Jacobian
from sklearn_gtnn.training.losses import SquaredError
from sklearn_gtnn.training.monitors import Plateau
from sklearn_gtnn.training.net import GTNNNet
from sklearn_gtnn.training.options import Options
from sklearn_gtnn.training.pace import Clock
from sklearn_gtnn.training.rows import Rows, Split
from sklearn_gtnn.training.solvers import Adam, Muon
from sklearn_gtnn.training.units import Units

pytestmark = pytest.mark.filterwarnings(CUT_SHORT)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


class OneDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.n_reads = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        devices = {tensor.device.type for tensor in tensors if tensor.ndim}
        if len(devices) > 1 and func is not torch.ops.aten.copy_.default:
            raise RuntimeError(f"{func} mixes devices")
        if func is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            self.n_reads += 1
            return 0.0
        return func(*args, **(kwargs or {}))


def on_meta(rows):
    return Rows(*(tensor.to("meta") for tensor in (rows.x, rows.y, rows.weight)))


def test_the_stand_in_catches_a_tensor_left_behind():
    with OneDevice(), pytest.raises(RuntimeError, match="mixes devices"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


@pytest.mark.parametrize(
    ("neuron", "kind"), [*((n, Adam) for n in NEURONS), (Quadratic(), Muon)], ids=repr
)
def test_training_stays_on_the_device_and_waits_only_to_read_epoch_losses(
    neuron, kind, monkeypatch
):
    network = random_network([neuron] * 2, (3, 2), embedded=True, n_periodic=2, n_waves=2).to(
        "meta"
    )
    rows, fences = on_meta(random_rows(24)), tuple(torch.ones(2, 1, device="meta"))
    options = Options(shapes=[network.architecture], max_iter=2, batch_size=8, averaging=0.1)
    solver = kind(
        options, Split(rows, rows), SquaredError(fences=fences), Clock(), np.random.default_rng(0)
    )
    scaler = OutputScaler(
        **dict.fromkeys(["center", "scale", "low", "high", "reach"], torch.ones(1))
    )
    monitors = [Plateau("valid_loss", 0, 5, restore=True)]
    net = GTNNNet(
        network,
        solver=solver,
        units=Units(scaler, solver.loss, rows.y),
        monitors=monitors,
        max_epochs=2,
        device="meta",
    )
    monkeypatch.setattr(torch.Tensor, "tolist", lambda losses: [losses[0].item()])
    with OneDevice() as mode:
        net.initialize().train({})
    assert mode.n_reads == 4


@pytest.mark.parametrize("neuron", NEURONS, ids=repr)
def test_normal_equations_stay_on_the_device(neuron):
    network = random_network([neuron], (3, 2), branched=True).to("meta")
    rows = on_meta(random_rows(10))
    with OneDevice() as mode:
        curvature, _ = Jacobian(network, rows).normal_equations()
    assert curvature.is_meta
    assert mode.n_reads == 0


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_a_missing_device_is_named(data, device):
    with pytest.raises(ValueError, match=f"device='{device}' is not available"):
        quick(device=device).fit(*data)


def test_a_model_from_a_missing_device_opens_on_the_cpu(data):
    model = quick().fit(*data)
    model._model.record.resolved["device"] = "cuda:99"
    opened = pickle.loads(pickle.dumps(model))
    assert opened.module_.output.weight.is_cpu
    np.testing.assert_allclose(opened.predict(data[0]), model.predict(data[0]))


@needs_cuda
@pytest.mark.parametrize("solver", ["auto", "adam", "muon", "lbfgs", "lm"])
@pytest.mark.parametrize("preset", PRESETS)
def test_cuda_learns(data, preset, solver):
    X, y = data
    model = quick(preset, solver=solver, device="cuda").fit(X, y)
    assert model.module_.output.weight.is_cuda
    assert model.score(X, y) > 0.8
    prediction, deviation = model.predict(X, return_std=True)
    assert np.isfinite(deviation).all()
    np.testing.assert_allclose(model.to_torch()(torch.tensor(X)), prediction, atol=1e-8)
    assert b"torch" not in pickle.dumps(model)


@needs_cuda
def test_cuda_follows_the_cpu(data):
    models = [
        quick("paper", dtype="float64", max_iter=20, device=d).fit(*data) for d in ("cpu", "cuda")
    ]
    np.testing.assert_allclose(*(model.loss_curve_ for model in models), rtol=1e-6)


def test_apples_gpu_is_refused_where_float64_is_needed(data):
    with pytest.raises(ValueError, match="device='mps' has no float64"):
        quick("function", device="mps").fit(*data)


@pytest.mark.parametrize(
    ("preset", "n_rows", "options", "expected"),
    [
        ("function", 200, {}, "cpu"),
        ("table", 500, {"max_params": 1000}, "cpu"),
        ("table", 20_000, {}, "cpu"),
        ("table", 20_000, {"effort": 5}, "cuda"),
        ("table", 100_000, {}, "cuda"),
        ("paper", 200, {}, "cpu"),
        ("paper", 20_000, {}, "cuda"),
    ],
)
def test_auto_takes_a_gpu_only_for_large_steps(preset, n_rows, options, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(memory, "available_memory", lambda device: 1e10)
    asked = check_parameters(GTNNRegressor(**options).get_params())
    assert resolve_settings(asked, preset, Problem(n_rows, 8, 8, 1)).device == expected


def test_workers_spread_over_the_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("multiprocessing.parent_process", object)
    chosen = []
    for process in (700, 701):
        monkeypatch.setattr("os.getpid", lambda process=process: process)
        chosen.append(choose_device("auto", 1e12, "float32"))
    assert chosen == ["cuda:0", "cuda:1"]
