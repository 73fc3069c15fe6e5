"""A prior over classes of growing capacity, which can be steeper than Zipf's law."""

import math
from typing import Any

import numpy as np

from occamlab._core.arguments import numeric_array, real_number, seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint, rows_fingerprint
from occamlab._core.seeds import chunk_generator
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.running.counting import count_functions
from occamlab.counts.running.pool import AnyExecutor
from occamlab.counts.sampler import MAX_SAMPLES
from occamlab.counts.space import Space

MAX_INPUTS, MIN_DECAY = 10_000, 0.01
_CHUNK_VALUES, _LARGEST_CHUNK = 2**20, 2**14
_BLOCK = 4  # frequencies added by one matrix product


class TrigonometricSampler:
    method, heads = "trigonometric polynomials of random degree", 1

    def __init__(self, x: np.ndarray, decay: float) -> None:
        self.x, self.decay, self.space = x, decay, Space(len(x), 2)
        self.chunk_size = min(_CHUNK_VALUES // len(x), _LARGEST_CHUNK)

    def draw(self, seed: int, chunk: int, count: int) -> np.ndarray:
        # The whole chunk is drawn, so that a shorter run is a prefix of a longer one.
        generator = chunk_generator(seed, chunk)
        terms = generator.geometric(-math.expm1(-self.decay), self.chunk_size)
        order = np.argsort(-terms, kind="stable")
        terms, values = terms[order], np.zeros((self.chunk_size, len(self.x)))
        for first in range(0, terms[0], _BLOCK):
            rows, frequencies = np.count_nonzero(terms > first), first + np.arange(_BLOCK)
            sizes = generator.standard_normal((rows, _BLOCK)) * (frequencies < terms[:rows, None])
            phases = generator.uniform(0, 2 * math.pi, (rows, _BLOCK))
            angles = 2 * math.pi * np.outer(frequencies, self.x)
            coefficients = np.hstack([sizes * np.cos(phases), -sizes * np.sin(phases)])
            values[:rows] += coefficients @ np.vstack([np.cos(angles), np.sin(angles)])
        return self.space.pack((values > 0)[np.argsort(order)[:count]])


def structured_prior(
    x: Any, samples: int, *, decay: float, seed: int = 0, executor: AnyExecutor | None = None
) -> FunctionCounts:
    """Count the signs, at the points x, of trigonometric polynomials of random degree.

    A function is the sum over k < K of A_k cos(2 pi k x + phi_k), with standard normal A_k and
    uniform phi_k. Its class has VC dimension 2K - 1, and P(K) is proportional to exp(-decay K)
    for K >= 1 (Mingard 2025, Eqs. F.149 and F.150).

    Args:
        x: Up to 10,000 numbers. The functions have period 1.
        samples: The number of functions to draw.
        decay: At least 0.01. The larger it is, the steeper the prior.
        seed: One seed gives one result, whatever the executor.
        executor: Runs the chunks; by default, a thread on each core.

    >>> structured_prior([0.1, 0.4, 0.7], 1000, decay=50).probability("010").value  # K = 1
    0.0
    """
    points = numeric_array("x", x).astype(np.float64)
    if points.ndim != 1 or not 0 < len(points) <= MAX_INPUTS:
        raise InputError(f"x must list 1 to {MAX_INPUTS:,} numbers, not shape {points.shape}.")
    sampler = TrigonometricSampler(points % 1, real_number("decay", decay, MIN_DECAY))
    return count_functions(
        sampler,
        whole_number("samples", samples, 1, MAX_SAMPLES),
        seed=seed_number(seed),
        inputs_fingerprint=fingerprint("points on a circle", points),
        rows_fingerprint=rows_fingerprint(points),
        sampler_fingerprint=fingerprint(f"{sampler.method}, decay {sampler.decay!r}"),
        executor=executor,
        label="Sampling the structured prior",
    )
