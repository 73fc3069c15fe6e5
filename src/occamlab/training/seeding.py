"""The global generators that dropout and users' code draw from, set afresh at every step."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from occamlab._core.seeds import generator
from occamlab.models.drawing.randomness import borrowed_generators, seed_device

Reseed = Callable[[np.random.Generator], None]


@contextmanager
def reseeding(device: torch.device) -> Iterator[Reseed]:
    """Yield a function that seeds the generators, and put their states back at the end.

    A step then depends on its number and not on the steps before, so a checkpoint needs no
    random state, and evaluating more often changes nothing.
    """
    accelerated = device.type != "cpu"

    def reseed(rng: np.random.Generator) -> None:
        seeds = rng.integers(2**32, size=4).tolist()
        torch.default_generator.manual_seed(seeds[0])
        np.random.seed(seeds[1])  # noqa: NPY002
        random.seed(seeds[2])
        if accelerated:
            seed_device(device, seeds[3])

    with (
        borrowed_generators(generator(0)),
        torch.random.fork_rng([device], device_type=device.type) if accelerated else nullcontext(),
    ):
        yield reseed
