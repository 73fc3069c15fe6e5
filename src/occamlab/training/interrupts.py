"""Holding Ctrl-C and a polite kill until the step in progress is whole."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def held_interrupts() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether a signal waits. It is delivered when the block ends.

    A second signal is not held. Only the main thread gets signals.
    """
    numbers = [signal.SIGINT, signal.SIGTERM]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    handlers = {number: signal.getsignal(number) for number in numbers}
    handlers = {
        n: handler for n, handler in handlers.items() if handler not in (None, signal.SIG_IGN)
    }
    waiting: list[int] = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, _: object) -> None:
        waiting.append(number)
        restore()

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield lambda: bool(waiting)
    finally:
        restore()
        if waiting:
            signal.raise_signal(waiting[0])
