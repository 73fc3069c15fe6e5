"""Reading a user's data without moving the random generators that it holds."""

import gc
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

_PLAIN = {str, bytes, int, float, bool, type(None), np.ndarray, torch.Tensor}
_MOST_HELD = 1000  # a longer container holds rows, which would take seconds to walk


@contextmanager
def own_generators_kept(data: Any) -> Iterator[None]:
    """Put back the generators of a loader, its sampler, its data set and their transforms.

    To read a copy instead would double the data, and its finaliser could close shared files.
    """
    with ExitStack() as stack:
        for each in _held_by(data):
            kind = type(each)  # isinstance would run a proxy's code
            if issubclass(kind, torch.Generator | np.random.RandomState):
                stack.callback(each.set_state, each.get_state())
            elif issubclass(kind, np.random.BitGenerator):
                stack.callback(setattr, each, "state", each.state)
            elif issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
                stack.callback(each.setstate, each.getstate())
        yield


def _held_by(root: Any) -> list[Any]:
    """All that the garbage collector says it refers to, short of classes and modules' globals."""
    found, seen = [root], {id(root)}
    for each in found:
        is_shared = issubclass(type(each), type) or (type(each) is dict and "__spec__" in each)
        held = [] if is_shared else gc.get_referents(each)
        if len(held) <= _MOST_HELD:
            new = {id(one): one for one in held if id(one) not in seen and type(one) not in _PLAIN}
            seen.update(new)
            found += new.values()
    return found
