"""Where a fit runs."""

import multiprocessing
import os

import torch

# Rows times parameters. A CPU takes about 4 ms for such a step, which is about what launching a
# step's few hundred kernels would take.
_GPU_WORK = 5e6


def choose_device(name: str, step_work: float, dtype: str) -> str:
    if name == "auto":
        return (
            _gpu_of_this_process()
            if step_work >= _GPU_WORK and torch.cuda.is_available()
            else "cpu"
        )
    check_device(name, dtype)
    return name


def check_device(name: str, dtype: str) -> None:
    if name.startswith("mps") and dtype == "float64":
        raise ValueError(
            f"device={name!r} has no float64, which dtype='float64', solver='lm' and "
            "preset='function' need. Use device='cpu', or preset='table'."
        )
    try:
        torch.zeros(1, device=name).item()
    # torch reports a missing backend with any of these, depending on how it was built.
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(
            f"device={name!r} is not available ({cause}). Use device='cpu' or 'auto'."
        ) from error


def _gpu_of_this_process() -> str:
    """A search's workers, whose process ids are nearly consecutive, spread over the GPUs."""
    if multiprocessing.parent_process() is None or torch.cuda.device_count() == 1:
        return "cuda"
    return f"cuda:{os.getpid() % torch.cuda.device_count()}"
