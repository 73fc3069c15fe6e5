"""What every sampler of functions provides."""

from typing import Protocol

import numpy as np

from occamlab.counts.space import Space

MAX_SAMPLES = 10**12


class Sampler(Protocol):
    """A distribution over labellings of a fixed list of inputs.

    A seed names an endless stream of draws, cut into chunks. None of the attributes may depend on
    workers, timing or the number of draws asked for.
    """

    @property
    def space(self) -> Space:
        """The number of inputs and of classes."""

    @property
    def method(self) -> str:
        """How the draws are made, for the result."""

    @property
    def heads(self) -> int:
        """Draws come in consecutive blocks of this many, and only the blocks are independent."""

    @property
    def chunk_size(self) -> int:
        """Draws in a chunk: a multiple of `heads`."""

    def draw(self, seed: int, chunk: int, count: int) -> np.ndarray:
        """The first `count` draws of a chunk, packed by `space.pack`. Threads call it at once."""
