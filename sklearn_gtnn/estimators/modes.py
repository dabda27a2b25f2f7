"""Shielding the package from the modes that a caller has put torch in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_AUTOCAST_DEVICES = tuple(filter(torch.amp.is_autocast_available, ("cpu", "cuda", "mps", "xpu")))


@contextmanager
def ordinary_tensors() -> Iterator[None]:
    """Tensors that are made on the CPU, and keep their precision."""
    # Each context costs time, so it is entered only where it is needed.
    with ExitStack() as stack:
        if not torch.empty(0).is_cpu:
            stack.enter_context(torch.device("cpu"))
        for device in filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def ordinary_torch() -> Iterator[None]:
    """Ordinary tensors that can have gradients."""
    with torch.inference_mode(False), torch.enable_grad(), ordinary_tensors():
        yield
