"""Mapping a function over items on all cores, with the results in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS."""
    allowed = getattr(os, "sched_getaffinity", None)
    cores = len(allowed(0)) if allowed else os.cpu_count() or 1
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(cap)) if cap.isdecimal() and int(cap) > 0 else cores


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], executor: Executor | None = None
) -> Generator[Result, None, None]:
    """Like `map`, on the executor or on a thread for each core. The work in flight is bounded."""
    if executor is not None:
        # Executors do not publish their size, but the standard ones keep it here.
        workers = getattr(executor, "_max_workers", None) or available_cores()
        yield from _submit_in_turn(function, items, executor, workers)
    elif (workers := available_cores()) == 1:
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(workers, thread_name_prefix="occamlab") as pool:
            yield from _submit_in_turn(function, items, pool, workers)


def _submit_in_turn(
    function: Callable[[Item], Result], items: Iterable[Item], executor: Executor, workers: int
) -> Iterator[Result]:
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(executor.submit(function, item))
            if len(waiting) >= 4 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
