"""How far the callbacks had got, so that the next call of training goes on from there."""

import copy
from typing import Any

from skorch.callbacks import LRScheduler

from sklearn_gtnn.training.callbacks import bare


def progress_of(net: Any) -> dict[str, Any]:
    """As plain values. Of each epoch's batches, skorch's checkpoints read only the last."""
    if not net.callbacks:
        return {}
    return {
        "callbacks": _description(net),
        "history": [epoch | {"batches": epoch["batches"][-1:]} for epoch in net.history],
        "frozen": [name for name, p in net.module_.named_parameters() if not p.requires_grad],
        "schedules": [callback.lr_scheduler_.state_dict() for callback in _schedulers(net)],
        "groups": [
            {key: value for key, value in group.items() if key not in ("params", "weight_decay")}
            for group in net.optimizer_.param_groups
        ],
    }


def can_resume(net: Any, progress: dict[str, Any]) -> bool:
    return bool(net.callbacks) and progress.get("callbacks") == _description(net)


def resume_history(net: Any, progress: dict[str, Any]) -> None:
    """Before the callbacks begin."""
    net.history.extend(progress["history"])
    for name, parameter in net.module_.named_parameters():
        parameter.requires_grad_(name not in progress["frozen"])
    _restore_rates(net, progress)  # a scheduler reads the first rates when it is made


def resume_schedules(net: Any, progress: dict[str, Any]) -> None:
    """After they have begun."""
    for callback, state in zip(_schedulers(net), progress["schedules"], strict=True):
        callback.lr_scheduler_.load_state_dict(copy.deepcopy(state))
    _restore_rates(net, progress)


def _restore_rates(net: Any, progress: dict[str, Any]) -> None:
    if progress["schedules"]:
        for group, saved in zip(net.optimizer_.param_groups, progress["groups"], strict=True):
            group.update(saved)


def _schedulers(net: Any) -> list[LRScheduler]:
    return [callback for _, callback in net.callbacks_ if isinstance(callback, LRScheduler)]


def _description(net: Any) -> list:
    """The callbacks' classes and plain arguments as the user gave them, and a schedule's start."""

    def plain(callback: Any) -> dict[str, Any]:
        arguments = getattr(callback, "__dict__", {}).items()
        return {k: repr(v) for k, v in arguments if isinstance(v, str | int | float)}

    described = [[type(c).__name__, plain(c)] for c in bare(net.solver.options.callbacks)]
    return [*described, net.lr] if _schedulers(net) else described
