"""Mapping a function over items on a Dask cluster. Only this module imports Dask."""

import logging
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

from occamlab._core.errors import InputError
from occamlab.counts.running.pickling import Parcel, deliver, pack

if TYPE_CHECKING:
    from distributed import Client, Future

TASKS_A_THREAD = 4  # in flight
_RECOUNT_SECONDS = 1.0
_PATIENCE_SECONDS = 5.0  # before saying that there are no workers


@contextmanager
def connect(address: str | None, *, timeout: float = 10.0) -> Iterator["Client | None"]:
    """A client of the Dask scheduler at `address`, for `executor=`. None gives None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "A scheduler needs Dask, which is not installed: pip install 'occamlab[cluster]'."
        ) from None
    # Given no address, Dask would start a cluster of its own.
    if not address.rpartition(":")[2].isdecimal():
        raise InputError(f"A scheduler's address looks like tcp://127.0.0.1:8786, not {address!r}.")
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)  # it logs a traceback for each error that it raises
    try:
        try:
            client = Client(address, timeout=timeout, set_as_default=False)
        except OSError as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Start one with "
                "`dask scheduler --host 127.0.0.1`, or check the address."
            ) from None
        except (ValueError, TypeError, OverflowError, RuntimeError) as error:
            raise InputError(f"Cannot connect to a scheduler at {address}: {error}") from None
        with client:
            yield client
    finally:
        log.setLevel(level)


def dask_client(executor: object) -> "Client | None":
    """The executor if it is a Dask client, or the client behind `Client.get_executor()`."""
    dask = sys.modules.get("distributed")
    client = getattr(executor, "_client", executor)
    return client if dask is not None and isinstance(client, dask.Client) else None


def map_on_cluster(
    function: Callable[[Any], Any], items: Iterable[Any], client: "Client"
) -> Iterator[Any]:
    """Results in order. Dask repeats the tasks of a lost worker, and each is read only once."""
    if client.status != "running":
        raise InputError("The Dask client is closed, or has lost its scheduler.")
    parcel, items = Parcel(function), iter(items)
    queue = _Queue(client, parcel)
    try:
        while queue.fill(items):
            yield from map(parcel.open, queue.take())
    finally:
        queue.release()


def _lost() -> InputError:
    return InputError("The Dask scheduler was lost, or cancelled the work.")


class _Queue:
    """The tasks in flight, oldest first."""

    def __init__(self, client: "Client", parcel: Parcel) -> None:
        self.client, self.name = client, f"occamlab-{parcel.name}"
        self.waiting: deque[Future] = deque()
        self.sent = 0
        self.threads: list[str] = []  # a worker's address for each of its threads
        self.counted = -float("inf")
        self.staffed: float | None = time.monotonic()
        # A task, not scattered data: the scheduler can then supply it again if every worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self.parcel = client.submit(_keep, parcel, key=f"parcel-{parcel.name}")

    def fill(self, items: Iterator[Any]) -> bool:
        """Submit as many tasks as the cluster now has room for. False once none is left."""
        self._count_threads()
        room = TASKS_A_THREAD * max(1, len(self.threads)) - len(self.waiting)
        batch = deque(map(pack, islice(items, max(0, room))))
        # Dask would put the first tasks where the parcel is. Later ones it spreads by itself.
        while batch and self.sent < 2 * len(self.threads):
            worker = self.threads[self.sent % len(self.threads)]
            self._submit([batch.popleft()], workers=[worker], allow_other_workers=True)
        if batch:
            self._submit(list(batch))
        return bool(self.waiting)

    def take(self) -> list[Any]:
        """The replies that are next in order and ready; none if it is time to recount."""
        from distributed import KilledWorker

        first, failure = self.waiting[0], None
        try:
            if first.status != "finished":
                with suppress(TimeoutError):
                    failure = first.exception(timeout=_RECOUNT_SECONDS)
            ready = list(takewhile(lambda future: future.status == "finished", self.waiting))
            replies = self.client.gather(ready) if ready else []
        except (OSError, CancelledError) as error:
            raise _lost() from error
        if first.cancelled():
            raise _lost()
        if isinstance(failure, KilledWorker):
            raise InputError(
                "Several workers died on one task, perhaps for want of memory. See their logs."
            ) from failure
        if failure is not None:
            raise failure
        for _ in ready:
            self.waiting.popleft().release()
        return replies

    def release(self) -> None:
        for future in (*self.waiting, self.parcel):
            future.release()

    def _submit(self, items: list[bytes], **placement: Any) -> None:
        keys = [(self.name, self.sent + i) for i in range(len(items))]
        self.sent += len(items)
        parcels = [self.parcel] * len(items)
        self.waiting.extend(self.client.map(deliver, parcels, items, key=keys, **placement))

    def _count_threads(self) -> None:
        if self.client.status != "running":
            raise _lost()
        now = time.monotonic()
        if now - self.counted < _RECOUNT_SECONDS:
            return
        try:
            sizes = self.client.nthreads()
        except OSError as error:
            raise _lost() from error
        self.counted = now
        turns = range(max(sizes.values(), default=0))
        self.threads = [worker for turn in turns for worker in sizes if turn < sizes[worker]]
        if self.threads:
            self.staffed = now
        elif self.staffed is not None and now - self.staffed > _PATIENCE_SECONDS:
            print("The Dask scheduler has no workers. Waiting for one to join.", file=sys.stderr)
            self.staffed = None


def _keep(parcel: Parcel) -> Parcel:
    return parcel
