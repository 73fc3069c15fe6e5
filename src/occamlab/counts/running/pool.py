"""Mapping a function over items on all cores, an executor or a cluster, with results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, Union

from occamlab._core.errors import InputError
from occamlab.counts.running.cluster import TASKS_A_THREAD, dask_client, map_on_cluster
from occamlab.counts.running.cores import available_cores
from occamlab.counts.running.pickling import Parcel, deliver, pack
from occamlab.counts.running.progress import progress

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")
AnyExecutor: TypeAlias = Union[Executor, "Client"]


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], executor: AnyExecutor | None = None
) -> Generator[Result, None, None]:
    """Like `map`, on the executor or on a thread for each core. The work in flight is bounded.

    Other processes unpack `function` once, so let it hold whatever is large, and keep items small.

    >>> list(ordered_map(abs, [-2, 1]))
    [2, 1]
    """
    if executor is None and (cores := available_cores()) > 1:
        with ThreadPoolExecutor(cores, thread_name_prefix="occamlab") as pool:
            yield from _submit_in_turn(function, items, pool)
    elif executor is None:
        yield from map(function, items)
    elif (client := dask_client(executor)) is not None:
        yield from map_on_cluster(function, items, client)
    elif not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}."
        )
    elif shares_memory(executor):
        yield from _submit_in_turn(function, items, executor)
    else:
        yield from _map_on_processes(function, items, executor)


def map_with_progress(
    work: Callable[[Item], Result], items: Sequence[Item], executor: AnyExecutor | None, label: str
) -> Generator[Result, None, None]:
    results = ordered_map(work, items, executor)
    with closing(results), progress(label, len(items)) as advance:
        for result in results:
            advance(1)
            yield result


def shares_memory(executor: AnyExecutor | None) -> bool:
    """Whether tasks run in this process, where they need no pickling."""
    return executor is None or isinstance(executor, ThreadPoolExecutor)


def _map_on_processes(
    function: Callable[[Any], Any], items: Iterable[Any], executor: Any
) -> Iterator[Any]:
    parcel = Parcel(function)
    with TemporaryDirectory(prefix="occamlab-", ignore_cleanup_errors=True) as folder:
        if isinstance(executor, ProcessPoolExecutor):  # others may not see this machine's files
            parcel.store(Path(folder))
        replies = _submit_in_turn(partial(deliver, parcel), map(pack, items), executor)
        with closing(replies):
            yield from map(parcel.open, replies)


def _submit_in_turn(
    function: Callable[[Item], Result], items: Iterable[Item], executor: Any
) -> Generator[Result, None, None]:
    # Executors do not publish their size, but the standard ones keep it here.
    workers = getattr(executor, "_max_workers", None) or available_cores()
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(executor.submit(function, item))
            if len(waiting) >= TASKS_A_THREAD * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
