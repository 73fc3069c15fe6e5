"""Gradient checkpoints, run as the plain calls that they stand for.

A checkpoint runs its part of the model again in the backward pass, where nothing intercepts it,
and a reentrant one hides its parameters from autograd. torch has no switch for either.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils import checkpoint as _checkpoint

_torch: Any = _checkpoint
_REENTRANT = _torch.CheckpointFunction.apply
_GENERATOR = "_checkpoint_without_reentrant_generator"
_GENERATOR += "_impl" if hasattr(_torch, f"{_GENERATOR}_impl") else ""  # from torch 2.14
_NOT_REENTRANT = getattr(_torch, _GENERATOR)
_lock = threading.Lock()
_threads: list[int] = []  # an entry for each open `without_checkpoints`


@contextmanager
def without_checkpoints() -> Iterator[None]:
    """For this thread alone. torch is put back as it was when the last thread leaves."""
    with _lock:
        if not _threads:
            _torch.CheckpointFunction.apply = staticmethod(_reentrant)
            setattr(_torch, _GENERATOR, _not_reentrant)
        _threads.append(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _threads.remove(threading.get_ident())
            if not _threads:
                del _torch.CheckpointFunction.apply  # the original is inherited
                setattr(_torch, _GENERATOR, _NOT_REENTRANT)


def _reentrant(function: Any, preserve_rng_state: bool, *args: Any) -> Any:
    if threading.get_ident() in _threads:
        return function(*args)
    return _REENTRANT(function, preserve_rng_state, *args)


def _not_reentrant(*args: Any, **kwargs: Any) -> Iterator[None]:
    """torch calls the function between this generator's first step and its end."""
    if threading.get_ident() in _threads:
        yield
    else:
        yield from _NOT_REENTRANT(*args, **kwargs)
