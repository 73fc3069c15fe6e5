"""One writer at a time, by a lock that ends with its process."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from occamlab._core.errors import InputError

LEASE_SECONDS = 20.0
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}


@contextmanager
def sole_writer(place: Path, marker: Path, *, wait: bool = False) -> Iterator[Callable[[], None]]:
    """Hold the lock file `marker` of `place`. Yields a check that it has not been taken over."""
    try:
        marker.parent.mkdir(parents=True, exist_ok=True)
        lock = _acquire(marker, wait)
    except Timeout:
        raise InputError(
            f"Another run is writing to {place}. Wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to {place}: {error.strerror}.") from error

    def require_held() -> None:
        if isinstance(lock, SoftFileLease) and not lock.is_lock_held_by_us:
            raise InputError(f"Another run took over {place} while this one was suspended.")

    try:
        yield require_held
    finally:
        lock.release()


def _acquire(marker: Path, wait: bool) -> BaseFileLock:
    # FileLock's own substitute for flock never recovers from a kill on another machine.
    lock: BaseFileLock = FileLock(marker, fallback_to_soft=False)
    try:
        lock.acquire(blocking=wait)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        lock = SoftFileLease(marker.with_suffix(".lease"), lease_duration=LEASE_SECONDS)
        lock.acquire(timeout=-1 if wait else 1.5 * LEASE_SECONDS)
    return lock
