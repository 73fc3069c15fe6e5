"""Progress on stderr, for work that turns out to be long, and what that work will cost."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
from tqdm import tqdm

from occamlab._simd.interrupts import plain_interrupts

_LONG, _MEASURED = 60.0, 3.0  # seconds: a run worth announcing, and what its rate is timed over
_WRONG = 2.0  # an estimate that grows by this factor is given again
_FEW = 100  # a total of up to so many is counted one by one
_thread = threading.local()


class Meter:
    """Times counted work, and says what it will cost if it is long. It never changes the work.

    Open meters nest. An inner one shows how long the step of the one around it will take at the
    least, so that the outermost can speak for them all long before its first step is done.
    """

    def __init__(
        self, label: str, total: float | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._label, self._total, self._clock = label.partition(" (")[0], total or 0, clock
        self._done, self._step = 0.0, float(self._total <= _FEW)
        self._first: tuple[float, float] | None = None  # a time, and what was done by then
        self._pace, self._is_staged = math.inf, False
        self._memory, self._growing, self._said = 0, 0, (0.0, 0)

    def __enter__(self) -> "Meter":
        self._open = _open_meters()  # a generator may be closed on another thread
        self._outer = self._open[-1] if self._open else None
        self._began = self._checked = self._clock()
        self._open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._open.remove(self)

    def advance(self, amount: float) -> None:
        self._done, now = self._done + amount, self._clock()
        since, before = self._first = self._first or (now, self._done)
        if not 0 < self._done < self._total or now - self._checked < _MEASURED:
            return
        # The first piece may have paid for compiling, so it counts only if it was long anyway.
        if now - since >= _MEASURED and self._done > before:
            self._pace = (now - since) / (self._done - before)
        elif now - self._began >= _LONG / 2:
            self._pace = (now - self._began) / self._done
        else:
            return
        self._check(now)

    def begin(self, size: float) -> None:
        """For unequal stages, in place of `advance`: end any that is open, and start this one.

        The pace is the best so far, since one slow stage says little about the others.
        """
        self._done += self._step * self._is_staged
        self._step, self._is_staged, now = size, True, self._clock()
        if self._done:
            self._pace = min(self._pace, (now - self._began) / self._done)
            if now - self._checked >= _MEASURED:
                self._check(now)

    def _check(self, now: float) -> None:
        self._checked, left = now, self._total - self._done
        memory = _resident() + int(self._growing * left / self._done)
        self._foresee(now, now + self._pace * left, memory)

    def _foresee(self, now: float, end: float, memory: int) -> None:
        outer, memory = self._outer, max(memory, self._memory)
        if outer and outer._total and outer._step:
            reached = outer._done + outer._step
            pace = min(outer._pace, (end - outer._began) / reached)
            outer._foresee(now, end + pace * max(0, outer._total - reached), memory)
            return
        seconds, said = end - self._began, self._said
        if seconds > _LONG and (seconds > _WRONG * said[0] or memory > _WRONG * said[1]):
            self._said = seconds, memory
            cost = f"about {_duration(end - now)} to go, and {memory / 1e9:.1f} GB of memory"
            tqdm.write(f"{self._label}: {cost}.", file=sys.stderr)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. The bar appears after two seconds."""
    interval = 0.2 if sys.stderr.isatty() else 5.0  # spare log files
    large = total is None or total >= 10_000  # 1.2M, but not 6.00
    bar = tqdm(
        desc=label, total=total, delay=2, leave=False, mininterval=interval, unit_scale=large
    )
    with bar, Meter(label, total) as meter, plain_interrupts():

        def advance(amount: int) -> None:
            bar.update(amount)
            meter.advance(amount)

        yield advance


def expect_memory(size: int) -> None:
    """The work in progress will take this many bytes more than the process holds now."""
    for meter in _open_meters()[-1:]:
        meter._memory = _resident() + size


def expect_growth(size: int) -> None:
    """What is done so far takes this many bytes, and the rest will take as much in proportion."""
    for meter in _open_meters()[-1:]:
        meter._growing = size


def _open_meters() -> list[Meter]:
    return vars(_thread).setdefault("meters", [])


def _resident() -> int:
    return psutil.Process().memory_info().rss


def _duration(seconds: float) -> str:
    """To two digits or so.

    >>> [_duration(seconds) for seconds in (43, 100, 3000, 20_000, 10**6)]
    ['43 s', '1.7 min', '50 min', '5.6 h', '12 days']
    """
    units = ("days", 86_400), ("h", 3600), ("min", 60)
    name, size = next((unit for unit in units if seconds >= 1.5 * unit[1]), ("s", 1))
    return f"{float(f'{seconds / size:.2g}'):,g} {name}"
