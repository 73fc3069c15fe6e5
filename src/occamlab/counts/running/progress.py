"""Progress on stderr, for work that turns out to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from occamlab._simd.interrupts import plain_interrupts


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar. The bar appears after two seconds."""
    interval = 0.2 if sys.stderr.isatty() else 5.0  # spare log files
    large = total is None or total >= 10_000  # 1.2M, but not 6.00
    bar = tqdm(
        desc=label, total=total, delay=2, leave=False, mininterval=interval, unit_scale=large
    )
    with bar, plain_interrupts():
        yield bar.update
