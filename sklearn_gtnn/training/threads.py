"""Small fits run on one thread.

They gain little from more, and sums then have one order: a seed gives the same model in a
search's worker processes as in the main one.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_SMALL_ROWS = 4000
_SMALL_PARAMS = 500_000

# torch keeps a count for each thread, but hands the last one set to threads that start later.
# Fits that overlap must therefore all restore the count from before the first of them.
_lock = threading.Lock()
_outer_counts: list[int] = []
_blas_limit = ExitStack()


def threads_for(n_rows: int, n_params: int, has_own_threads: bool) -> AbstractContextManager:
    is_small = n_rows <= _SMALL_ROWS and n_params <= _SMALL_PARAMS
    return one_thread() if is_small or has_own_threads else nullcontext()


def allowed_threads() -> int:
    """torch's count outside any fit. In a search's worker, it is the worker's share."""
    with _lock:
        return _outer_counts[0] if _outer_counts else torch.get_num_threads()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_thread() -> Iterator[None]:
    with _lock:
        current = torch.get_num_threads()
        if not _outer_counts:
            _blas_limit.enter_context(_blas().limit(limits=1))
        _outer_counts.append(_outer_counts[0] if _outer_counts else current)
        torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(_outer_counts.pop())
            if not _outer_counts:
                _blas_limit.close()
