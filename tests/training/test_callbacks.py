"""skorch's stock callbacks do what it documents, under every preset."""

import pickle
import threading

import numpy as np
import pytest
import torch
from helpers import CUT_SHORT, PRESETS, brief, quick
from sklearn.base import clone
from skorch import callbacks

pytestmark = pytest.mark.filterwarnings("error::UserWarning", CUT_SHORT)


class Writer:
    """Like a real one, it can't be copied."""

    def __init__(self):
        self.lock, self.scalars = threading.Lock(), []

    def add_scalar(self, tag, scalar_value, global_step):
        self.scalars.append((tag, global_step, scalar_value))

    def close(self):
        pass


def held_out_error(model, rows):
    return np.mean((model.predict(rows["X_val"]) - rows["y_val"]) ** 2)


def checkpoint(fit, rows, folder, **_):
    saver = callbacks.Checkpoint(dirname=folder, f_pickle="net.pkl", load_best=True)
    model = fit(saver, max_iter=20, verbose=1, **rows)
    best = min(model.validation_loss_curve_)
    assert held_out_error(model, rows) == pytest.approx(best, rel=1e-3)
    net = pickle.loads((folder / "net.pkl").read_bytes())
    torch.testing.assert_close(net.module_.state_dict(), model.module_.state_dict())


def checkpoint_without_given_rows(fit, folder, **_):
    fit(callbacks.Checkpoint(dirname=folder))
    assert (folder / "params.pt").exists()


def load_init_state(fit, rows, folder, **_):
    saver = callbacks.TrainEndCheckpoint(dirname=folder)
    first = fit(saver, max_iter=20, **rows)
    second = fit(callbacks.LoadInitState(saver), max_iter=1, learning_rate=1e-9, **rows)
    assert len(second.net_.history) == first.n_iter_ + 1
    assert held_out_error(second, rows) < 1.2 * held_out_error(first, rows)


def early_stopping(fit, rows, **_):
    model = fit(
        callbacks.EarlyStopping(patience=2, threshold=0.5, load_best=True), max_iter=20, **rows
    )
    best = dict(model.net_.callbacks_)["EarlyStopping"].best_epoch_
    assert (model.stop_reason_, model.n_iter_) == ("callback", best + 2)
    expected = model.validation_loss_curve_[best - 1]
    assert held_out_error(model, rows) == pytest.approx(expected, rel=1e-3)


def early_stopping_without_given_rows(fit, **_):
    assert fit(callbacks.EarlyStopping(patience=2, threshold=1)).n_iter_ == 3


def scoring(fit, **_):
    options = {"scoring": "neg_mean_squared_error", "lower_is_better": False}
    model = fit(
        callbacks.EpochScoring(name="cached", **options),
        callbacks.EpochScoring(name="uncached", use_caching=False, **options),
        callbacks.BatchScoring(name="by_batch", **options),
        callbacks.EpochScoring(name="trained", on_train=True, use_caching=False, **options),
        callbacks.PassthroughScoring("valid_loss"),
    )
    history = model.net_.history
    for name in ("cached", "uncached", "by_batch"):
        np.testing.assert_allclose(history[:, name], -np.array(model.validation_loss_curve_), 1e-3)
    assert 0.1 < -history[-1, "trained"] / model.loss_curve_[-1] < 10


def print_log(fit, capsys, **_):
    model = fit(callbacks.PrintLog(), callbacks.EpochTimer())
    header, _, *lines = capsys.readouterr().out.splitlines()
    assert {"epoch", "train_loss", "dur"} <= set(header.split())
    assert len(lines) == model.n_iter_


def progress_bar(fit, rows, **_):
    bar = dict(fit(callbacks.ProgressBar(), **rows).net_.callbacks_)["ProgressBar"].pbar_
    assert bar.n == bar.total


def tensor_board(fit, **_):
    writer = Writer()
    # The fit may try the logarithm of y too, which the writer must not see.
    model = fit(callbacks.TensorBoard(writer), target_transform="auto")
    assert [s[2] for s in writer.scalars if s[0] == "Loss/train_loss"] == model.loss_curve_


def scheduler(fit, is_growing, **_):
    schedule = callbacks.LRScheduler("StepLR", step_size=2, gamma=0.5)
    if is_growing:
        with pytest.warns(UserWarning, match="LRScheduler has no effect.*no learning rate"):
            fit(schedule)
    else:
        rates = fit(schedule, learning_rate=0.04).net_.history[:, "event_lr"]
        assert rates == [0.04, 0.04, 0.02, 0.02, 0.01]


def freezer(fit, is_growing, **_):
    chain = callbacks.Initializer("*bias", torch.nn.init.ones_), callbacks.Freezer("layers.0.*")
    if is_growing:
        with pytest.warns(UserWarning, match="(Freezer|Initializer) has no effect"):
            fit(*chain)
    else:
        assert (fit(*chain).module_.layers[0].maps.bias == 1).all()
        thawed = fit(*chain, callbacks.Unfreezer("*", at=2))
        assert (thawed.module_.layers[0].maps.bias != 1).any()


def clipping(fit, is_growing, **_):
    if is_growing:
        with pytest.warns(UserWarning, match="GradientNormClipping has no effect"):
            fit(callbacks.GradientNormClipping(1))
    else:
        clipped, free = fit(callbacks.GradientNormClipping(0), max_iter=20), fit(max_iter=20)
        assert clipped.loss_curve_[-1] > 1.2 * free.loss_curve_[-1]


def input_shape_setter(fit, **_):
    with pytest.warns(UserWarning, match="InputShapeSetter has no effect"):
        fit(callbacks.InputShapeSetter())


@pytest.mark.parametrize(
    "check",
    [
        *(checkpoint, checkpoint_without_given_rows, load_init_state, early_stopping),
        *(early_stopping_without_given_rows, scoring, print_log, progress_bar, tensor_board),
        *(scheduler, freezer, clipping, input_shape_setter),
    ],
)
@pytest.mark.parametrize("preset", PRESETS)
def test_stock_callbacks(data, uncentered, preset, check, tmp_path, capsys):
    X, y = data[0], 100 + 30 * data[1]

    def fit(*chain, max_iter=5, verbose=0, learning_rate=None, target_transform=None, **rows):
        model = brief(preset, callbacks=list(chain), max_iter=max_iter, verbose=verbose)
        model.set_params(target_transform=target_transform)
        if preset == "function" and check in (
            early_stopping,
            early_stopping_without_given_rows,
        ):  # random features would end first
            model.set_params(solver="lm")
        if learning_rate and preset != "function":
            model.set_params(learning_rate_init=learning_rate)
        return model.set_params(standardize=True).fit(X[:200], y[:200], **rows)

    rows = {"X_val": X[200:], "y_val": y[200:]}
    check(fit, rows=rows, folder=tmp_path, capsys=capsys, is_growing=preset == "function")


def test_a_schedule_goes_on_from_one_partial_fit_to_the_next_and_through_a_pickle(data):
    model = quick(
        learning_rate_init=0.08, callbacks=[callbacks.LRScheduler("StepLR", step_size=2, gamma=0.5)]
    )
    for _ in range(5):
        model = pickle.loads(pickle.dumps(model.partial_fit(*data)))
    rates = model.partial_fit(*data).net_.history[:, "event_lr"]
    assert rates == [0.08, 0.08, 0.04, 0.04, 0.02, 0.02]


def test_a_freezer_that_is_added_for_a_warm_start_acts_at_once_and_lasts(data):
    model = quick(max_iter=2, warm_start=True).fit(*data)
    before = model.module_.layers[0].maps.weight.clone()
    model.set_params(callbacks=[callbacks.Freezer("layers.0.*")]).fit(*data).fit(*data)
    torch.testing.assert_close(model.module_.layers[0].maps.weight, before)


def test_a_clone_writes_to_the_same_writer(data):
    writer = Writer()
    clone(quick(max_iter=2, callbacks=[callbacks.TensorBoard(writer)])).fit(*data)
    assert {step for _, step, _ in writer.scalars} == {1, 2}


def test_a_callback_may_stop_the_fit_from_a_helper(data):
    def stop():
        raise KeyboardInterrupt

    class Stopper(callbacks.Callback):
        def on_batch_end(self, net, **kwargs):
            if len(net.history) == 3:
                stop()

    assert quick(callbacks=[Stopper()]).fit(*data).stop_reason_ == "callback"


def test_watching_validation_rows_that_are_refused_is_an_error(data):
    with pytest.raises(ValueError, match="EarlyStopping watches the validation rows"):
        quick(early_stopping=False, callbacks=[callbacks.EarlyStopping()]).fit(*data)


def test_a_function_is_no_callback(data):
    with pytest.raises(ValueError, match="list of skorch callbacks"):
        quick(callbacks=[print]).fit(*data)
