"""Random streams. A seed and a key of whole numbers name one, and all are independent.

Stored runs resume only while these give the numbers that they give now.
"""

import numpy as np


def seed_sequence(seed: int, *key: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(seed, spawn_key=key)


def generator(seed: int, *key: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(seed_sequence(seed, *key)))


def child_seeds(count: int, seed: int, *key: int) -> list[int]:
    """Seeds for calls that take one. Asking for more leaves the first ones as they are."""
    return (seed_sequence(seed, *key).generate_state(count, np.uint64) >> 1).tolist()


def chunk_generator(seed: int, chunk: int) -> np.random.Generator:
    """The stream of one chunk of a sampler that draws with NumPy."""
    return np.random.default_rng(seed_sequence(seed, chunk))
