"""Telling a real Ctrl-C from the KeyboardInterrupt by which a skorch callback asks to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def noting_ctrl_c() -> Iterator[list[int]]:
    """A list that stays empty until the process gets a SIGINT, which is then handled as before."""
    received: list[int] = []
    previous = signal.getsignal(signal.SIGINT)
    # Only the main thread gets signals.
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield received
        return

    def note(number: int, frame: Any) -> None:
        received.append(number)
        previous(number, frame)

    signal.signal(signal.SIGINT, note)
    try:
        yield received
    finally:
        signal.signal(signal.SIGINT, previous)
