"""One intra-op torch thread: our own threads use the cores, and sums keep one order."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators

_lock = threading.Lock()
_inside: set[int] = set()
_callers_setting = 1


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run torch on one thread here, then restore the setting. Nests, and is thread-safe.

    The caller's autocast is suspended, as it is on any new thread. It would round our results, and
    its cache would go on serving weights that have since been drawn again.
    """
    global _callers_setting
    me = threading.get_ident()
    if me in _inside:
        yield
        return
    with _lock:
        # Asking also makes a new thread inherit the process's setting now, and not over ours.
        current = torch.get_num_threads()
        if not _inside:  # otherwise `current` may be the 1 that another thread has set
            _callers_setting = current
        _inside.add(me)
        torch.set_num_threads(1)
    try:
        plain = torch.autocast("cpu", enabled=False, cache_enabled=False)
        with plain if torch.is_autocast_enabled("cpu") else nullcontext():
            yield
    finally:
        with _lock:
            _inside.remove(me)
            torch.set_num_threads(_callers_setting)


@contextmanager
def isolated(rng: np.random.Generator | None = None) -> Iterator[None]:
    """For a user's code to run alike, whatever the caller's threads, seeds and inference mode."""
    with single_threaded(), borrowed_generators(rng or generator(0)), torch.inference_mode(False):
        yield
