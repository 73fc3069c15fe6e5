"""The compiled loops that draw discrete networks. A draw is the OR of its rows' truth tables.

Random words come from xoshiro256++ (Blackman and Vigna, 2021). Multiplying one by a base leaves a
digit in the high half and the next word in the low half; refusing the few words whose last low half
is under 2^64 mod (the product of the bases) makes the digits exactly uniform (Brackett-Rozinsky and
Lemire, 2024).
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types, uint64
from numba.core import cgutils

from occamlab._simd.caching import cached_jit
from occamlab._simd.lanes import vector_code

DIGITS = 5  # rows of up to 7 weights in one word: 3^35 < 2^56
_NOTHING, _ONE = np.uint64(0), np.uint64(1)


@vector_code(types.UniTuple(uint64, 2)(uint64, uint64))
def _multiply(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    """The high and low halves of the product."""
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(left, wide), builder.zext(right, wide))
    halves = builder.lshr(product, wide(64)), product
    return cgutils.pack_array(builder, [builder.trunc(half, left.type) for half in halves])


@njit(inline="always")
def _rotate(word: Any, bits: int) -> Any:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@njit(inline="always")
def _next_word(state: Any) -> Any:
    s0, s1, s2, s3 = state
    t2, t3 = s2 ^ s0, s3 ^ s1
    following = s0 ^ t3, s1 ^ t2, t2 ^ (s1 << np.uint64(17)), _rotate(t3, 45)
    return _rotate(s0 + s3, 23) + s0, following


@njit(inline="always")
def _fair_word(state: Any, span: Any, floor: Any) -> Any:
    """A word whose leading digits, of product `span`, are uniform; `floor` is 2^64 mod `span`."""
    while True:
        word, state = _next_word(state)
        if word * span >= floor:
            return word, state


@cached_jit
def draw_small(
    key: np.ndarray, clauses: np.ndarray, inputs: np.ndarray, width: int, out: np.ndarray
) -> None:
    """For n <= 7. `clauses` has two words for each row of weights, and `inputs` for all inputs."""
    state = key[0], key[1], key[2], key[3]
    base, span = np.uint64(len(clauses)), np.uint64(len(clauses) ** DIGITS)
    floor = (~span + _ONE) % span
    tables, groups, rest = clauses.reshape(-1), width // DIGITS, width % DIGITS
    for draw in range(len(out)):
        low = high = _NOTHING
        for _ in range(groups):
            word, state = _fair_word(state, span, floor)
            for _ in range(DIGITS):
                row, word = _multiply(word, base)
                low, high = low | tables[row + row], high | tables[row + row + _ONE]
        word, state = _fair_word(state, span, floor)
        for _ in range(rest):
            row, word = _multiply(word, base)
            low, high = low | tables[row + row], high | tables[row + row + _ONE]
        word, state = _next_word(state)
        negated = word >> np.uint64(63)
        out[draw, 0] = low ^ (negated * inputs[0])
        if out.shape[1] == 2:
            out[draw, 1] = high ^ (negated * inputs[1])


@cached_jit
def draw_large(
    key: np.ndarray, clauses: np.ndarray, blocks: np.ndarray, width: int, out: np.ndarray
) -> None:
    """For n > 7. The last 7 weights give two words, and the others the blocks that get them.

    `blocks` holds the bits that each setting of the others sets, and those that it leaves free.
    Setting 0 of either part is all zeros. `out` starts as zeros.
    """
    state = key[0], key[1], key[2], key[3]
    span = np.uint64(len(clauses) * len(blocks))
    floor = (~span + _ONE) % span
    for draw in range(len(out)):
        table = out[draw]
        for _ in range(width):
            word, state = _fair_word(state, span, floor)
            head, word = _multiply(word, np.uint64(len(blocks)))
            tail, word = _multiply(word, np.uint64(len(clauses)))
            if head | tail:
                fixed, free = blocks[head, 0], blocks[head, 1]
                part = free
                while True:
                    table[2 * (fixed | part)] |= clauses[tail, 0]
                    table[2 * (fixed | part) + 1] |= clauses[tail, 1]
                    if part == 0:
                        break
                    part = (part - 1) & free
        word, state = _next_word(state)
        if word >> np.uint64(63):
            for place in range(len(table)):
                table[place] = ~table[place]
