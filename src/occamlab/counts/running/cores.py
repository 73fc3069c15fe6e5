"""How many cores a piece of work may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_confined = ContextVar("confined", default=False)


def available_cores() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS. A worker's task has one."""
    if _confined.get():
        return 1
    allowed = getattr(os, "sched_getaffinity", None)
    cores = len(allowed(0)) if allowed else os.cpu_count() or 1
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


@contextmanager
def one_core() -> Iterator[None]:
    """The executor has already shared out the cores, so a task starts no threads of its own."""
    token = _confined.set(True)
    try:
        yield
    finally:
        _confined.reset(token)
