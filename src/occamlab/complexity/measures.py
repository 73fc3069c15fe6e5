"""Lempel-Ziv complexity and entropy, of one function or of millions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import entr

from occamlab._core.errors import InputError
from occamlab._simd.caching import cached_jit
from occamlab.complexity.parse import two_way_phrases
from occamlab.counts.running.pool import ordered_map
from occamlab.counts.space import Space, as_labels

MAX_LENGTH = 2**16  # the parse takes time in proportion to the square of the length
_BLOCK_LABELS = 2**19


def lz(f: Any) -> float | np.ndarray:
    """The Lempel-Ziv complexity of a function, or of each row of a 2-D array, in bits.

        K(f) = log2(m) (N(f) + N(f reversed)) / 2,

    and log2(m) for a constant f, where m is its length, at most 65,536. N counts the phrases of
    the parse of Lempel and Ziv (IEEE Trans. Inf. Theory 22, 1976): each is the shortest block that
    does not also start earlier, and an unfinished last one counts. The two-way average is that of
    Dingle, Camargo and Louis (Nature Communications 9, 2018). K depends on the inputs' order.

    >>> lz("01101001")  # 0|1|10|100|1 and 1|0|01|011|0
    15.0
    >>> lz([[0, 0, 0, 0], [0, 1, 2, 3]])
    array([2., 8.])
    """

    def measure(labels: np.ndarray) -> np.ndarray:
        space = Space(labels.shape[1], max(2, int(labels.max()) + 1))
        return phrase_counts(space.pack(labels), space) * bits_per_phrase(space)

    return _each_function(f, measure)


def entropy(f: Any) -> float | np.ndarray:
    """The entropy of the labels of a function, or of each row of a 2-D array, in bits per label.

        H(f) = -sum_c p_c log2 p_c,

    where p_c is the share of inputs with label c (Shannon, 1948). Their order does not matter.

    >>> entropy("0011")
    1.0
    >>> entropy([[1, 1, 1, 1], [0, 1, 2, 3]])
    array([0., 2.])
    """

    def measure(labels: np.ndarray) -> np.ndarray:
        m = labels.shape[1]
        terms = entr(np.arange(m + 1) / m) / math.log(2)
        if labels.max() > 1:
            return _sum_over_classes(labels, terms)
        ones = np.bitwise_count(Space(m).pack(labels)).sum(axis=1, dtype=np.intp)
        return terms[ones] + terms[m - ones]

    return _each_function(f, measure)


def phrase_counts(packed: np.ndarray, space: Space) -> np.ndarray:
    """K for each packed function, as a whole number of `bits_per_phrase`."""
    if space.m > MAX_LENGTH:
        raise InputError(
            f"The function has {space.m:,} labels, past the Lempel-Ziv limit of {MAX_LENGTH:,}."
        )
    return two_way_phrases(np.ascontiguousarray(packed), space.m)


def bits_per_phrase(space: Space) -> float:
    return math.log2(space.m) / 2


def block_rows(m: int) -> int:
    """How many functions to hand to a thread at once."""
    return max(32, _BLOCK_LABELS // m)


def _each_function(f: Any, measure: Callable[[np.ndarray], np.ndarray]) -> float | np.ndarray:
    labels = as_labels(f)
    if labels.ndim not in (1, 2):
        raise InputError(
            f"Give one function, or a 2-D array with one in each row, not shape {labels.shape}."
        )
    if labels.ndim == 1:
        return float(measure(labels[None])[0])
    rows = block_rows(labels.shape[1])
    if len(labels) <= rows:
        return measure(labels)
    blocks = (labels[start : start + rows] for start in range(0, len(labels), rows))
    return np.concatenate(list(ordered_map(measure, blocks)))


@cached_jit
def _sum_over_classes(labels: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """For each row, the sum over classes of `terms[number of labels in that class]`."""
    sums = np.zeros(len(labels))
    sizes = np.zeros(np.int64(labels.max()) + 1, np.int64)
    for row in range(len(labels)):
        for label in labels[row]:
            sizes[label] += 1
        for label in labels[row]:
            sums[row] += terms[sizes[label]]
            sizes[label] = 0
    return sums
