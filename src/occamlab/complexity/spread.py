"""Target functions over the whole range of Lempel-Ziv complexity, made without a network."""

import numpy as np

from occamlab._core.arguments import seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab.complexity.measures import bits_per_phrase, phrase_counts
from occamlab.counts.space import Space

_MAX_VARIABLES = 12
_MAX_LABELS = 2**30


def targets_by_lz(n: int, *, samples: int = 1000, seed: int = 0) -> dict[float, np.ndarray]:
    """Truth tables of n variables, grouped by their complexity `lz`, which rises.

    For each number of ones from 0 to 2^n, draw `samples` uniform arrangements (Mingard, Rees,
    Valle-Pérez and Louis, arXiv:2304.06670). A group holds the distinct tables of its complexity,
    one in each row and in random order, so its first rows are a uniform choice among them.

    >>> {k: len(tables) for k, tables in targets_by_lz(2).items()}
    {2.0: 2, 5.0: 4, 6.0: 10}
    """
    size = 2 ** whole_number("n", n, 1, _MAX_VARIABLES)
    samples = whole_number("samples", samples, 1)
    if samples > (most := _MAX_LABELS // (size * (size + 1))):
        raise InputError(f"samples is {samples:,}, past the limit of {most:,} at n={n}.")
    generator, space = np.random.default_rng(seed_number(seed)), Space(size)
    parts = []
    for ones in range(size + 1):
        drawn = generator.permuted(np.tile(np.arange(size) < ones, (samples, 1)), axis=1)
        parts.append(np.unique(space.pack(drawn), axis=0))
    packed = generator.permutation(np.concatenate(parts))
    phrases = phrase_counts(packed, space)
    return {
        float(level * bits_per_phrase(space)): space.unpack(packed[phrases == level])
        for level in np.unique(phrases)
    }
