"""Running a training step as a CUDA graph, which launches all of its kernels in one call."""

import threading
import warnings
from collections.abc import Callable
from functools import cache

import torch

# Captures share a stream, and each begins by waiting for the whole device.
_CAPTURE_LOCK = threading.Lock()


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for each device, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


def step_and_capture(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Take one step, and return a function that takes another without running Python.

    `step` must read and write tensors that keep their address, and the caller must keep them alive.
    The real step creates the optimizer's state and cuBLAS's workspace, which a capture must not do.
    """
    if device.type != "cuda":
        step()
        return step
    with _CAPTURE_LOCK, torch.cuda.device(device):
        main, side = torch.cuda.current_stream(), _side_stream(device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            step()
        main.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer context restores the stream even if the capture fails to end.
            # With "thread_local", other threads may go on using the device.
            with (
                torch.cuda.stream(side),
                torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"),
            ):
                step()
        except RuntimeError as error:  # a user's own neuron may do what a graph can't
            warnings.warn(
                f"Training is slower, as its step can't be a CUDA graph: {error}", stacklevel=2
            )
            return step
    return graph.replay
