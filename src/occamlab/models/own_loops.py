"""For a user's own torch code: one network from a model's prior, and a block that repeats."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch import nn

from occamlab._core.arguments import seed_number
from occamlab._core.seeds import generator
from occamlab.counts.running.cores import one_core
from occamlab.models.drawing.gaussian import Gaussian
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.reading.network import read
from occamlab.models.running.threads import single_threaded


def draw(model: Any, x: Any, *, init: Gaussian | None = None, seed: int = 0) -> nn.Module:
    """A new module in eval mode, with weights drawn as `sample_prior` draws them.

    `model` is a module, a function that builds one, or a name such as "mlp:depth=2". `x` is an
    array of inputs, which gives their shape and any BatchNorm's statistics. The model, and the
    global random state, are left as they were.

    >>> module = draw("perceptron", np.eye(4000), init=Gaussian(2.0))
    >>> round(module[-1].weight.square().sum().item())
    4
    """
    return read(model, x, init=init).draw(seed_number(seed))


@contextmanager
def repeatable(seed: int | np.random.Generator) -> Iterator[None]:
    """A block that gives the same numbers each time, in any thread or worker.

    It seeds the global generators of torch, NumPy and Python, and runs on one core so that sums
    keep their order. Both are put back afterwards. Threads take turns to enter such blocks.

    >>> def weights():
    ...     with repeatable(1):
    ...         return nn.Linear(3, 1).weight.tolist()
    >>> weights() == weights()
    True
    """
    rng = seed if isinstance(seed, np.random.Generator) else generator(seed_number(seed))
    # A thread that the block started would wait for ever on the generators' lock.
    with borrowed_generators(rng), one_core(), single_threaded():
        yield
