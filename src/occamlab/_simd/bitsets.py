"""Sets of small integers, as arrays of int64 words: i is bit i % 64 of word i // 64."""

import numpy as np
from numba import types

from occamlab._simd.caching import cached_jit
from occamlab._simd.lanes import intrinsic


@intrinsic
def popcount(_: object, word: types.Integer) -> tuple[object, object]:
    return types.int64(word), lambda _, builder, __, values: builder.ctpop(values[0])


@cached_jit
def lowest_bit(word: int) -> int:
    return popcount(~word & (word - 1))


@cached_jit
def has(bits: np.ndarray, member: int) -> bool:
    return (bits[member >> 6] >> (member & 63)) & 1 != 0


@cached_jit
def add(bits: np.ndarray, member: int) -> None:
    bits[member >> 6] |= 1 << (member & 63)


@cached_jit
def discard(bits: np.ndarray, member: int) -> None:
    bits[member >> 6] &= ~(1 << (member & 63))


@cached_jit
def assign(bits: np.ndarray, source: np.ndarray) -> None:
    """`bits[:] = source`, which takes Numba seconds to compile."""
    for word in range(len(bits)):
        bits[word] = source[word]


@cached_jit
def count_shared(bits: np.ndarray, others: np.ndarray) -> int:
    count = 0
    for word in range(len(bits)):
        count += popcount(bits[word] & others[word])
    return count


@cached_jit
def list_shared(bits: np.ndarray, others: np.ndarray, out: np.ndarray) -> int:
    """Write the members of both sets to the start of `out`, and return their number."""
    count = 0
    for word in range(len(bits)):
        left = bits[word] & others[word]
        while left:
            out[count] = 64 * word + lowest_bit(left)
            count += 1
            left &= left - 1
    return count


@cached_jit
def members(bits: np.ndarray) -> np.ndarray:
    out = np.empty(count_shared(bits, bits), np.int64)
    list_shared(bits, bits, out)
    return out
