"""Shielding the package from the modes that a caller has put torch in."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch


def cpu_by_default() -> AbstractContextManager:
    # The context slows every operation, so it is entered only where it is needed.
    return nullcontext() if torch.empty(0).is_cpu else torch.device("cpu")


@contextmanager
def ordinary_torch() -> Iterator[None]:
    """Tensors that are made on the CPU, and can have gradients."""
    with torch.inference_mode(False), torch.enable_grad(), cpu_by_default():
        yield
