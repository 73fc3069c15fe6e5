"""Random numbers from LANES generators side by side.

Each lane is xoshiro128+ (Blackman and Vigna, 2021), whose weak lowest bits are dropped or rounded
away. Normal values come from the Box-Muller transform and reach 6.6 standard deviations.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite.ir import IRBuilder, Value
from numba import float32, int64, uint32, void

from occamlab._core.seeds import seed_sequence
from occamlab._simd.lanes import (
    FLOAT,
    FLOATS,
    INT,
    LANES,
    Lanes,
    Memory,
    repeat,
    scaled,
    vector_code,
)

BLOCK = 2 * LANES  # a fill writes whole blocks, so buffers need this much room to spare

_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(7)]
_ATANH = [1 / (2 * k + 1) for k in range(4)]
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_SIGN_BIT = -(2**31)


def generator_state(seed: int, *key: int) -> np.ndarray:
    """The state of independent lanes for a seed and a key, such as a chunk's number."""
    return seed_sequence(seed, *key).generate_state(4 * LANES, np.uint32)


def _next_bits(state: list[Lanes]) -> tuple[Lanes, list[Lanes]]:
    s0, s1, s2, s3 = state
    t2, t3 = s2 ^ s0, s3 ^ s1
    return s0 + s3, [s0 ^ t3, s1 ^ t2, t2 ^ (s1 << 9), (t3 << 11) | (t3 >> 21)]


def _minus_twice_log(x: Lanes) -> Lanes:
    """With x = 2^e f and f between √½ and √2: ln x = e ln 2 + 2 atanh((f - 1) / (f + 1))."""
    bits = x.reinterpret(INT)
    exponent = (bits - _SQRT_HALF_BITS).shift_signed(23)
    fraction = (bits - (exponent << 23)).reinterpret(FLOAT)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    series = ratio * (ratio * ratio).polynomial([-4 * term for term in _ATANH])
    return exponent.signed_to_float().multiply_add(-2 * math.log(2), series)


def _normal_pair(first: Lanes, second: Lanes, scale: Lanes) -> tuple[Lanes, Lanes]:
    uniform = (first >> 1).signed_to_float().multiply_add(2.0**-31, 2.0**-32)
    radius = _minus_twice_log(uniform).sqrt() * scale
    # Half a circle keeps the series short; the top bit mirrors it onto the other half.
    angle = (second << 1).signed_to_float() * (math.pi * 2.0**-32)
    mirrored = (radius.reinterpret(INT) ^ (second & _SIGN_BIT)).reinterpret(FLOAT)
    square = angle * angle
    return mirrored * square.polynomial(_COSINE), radius * angle * square.polynomial(_SINE)


def _uniform_pair(first: Lanes, second: Lanes, scale: Lanes) -> tuple[Lanes, Lanes]:
    step = scale * 2.0**-31
    return first.signed_to_float() * step, second.signed_to_float() * step


def _filler(transform: Callable[[Lanes, Lanes, Lanes], tuple[Lanes, Lanes]]) -> Any:
    @vector_code(void(uint32[::1], FLOATS, int64, float32))
    def fill(builder: IRBuilder, memory: Memory, out: Memory, count: Value, scale: Value) -> None:
        scales = Lanes.broadcast(builder, scale)

        def step(block: Value, state: list[Lanes]) -> list[Lanes]:
            first, state = _next_bits(state)
            second, state = _next_bits(state)
            for half, values in enumerate(transform(first, second, scales)):
                (out + scaled(builder, block, BLOCK) + half * LANES).store(values)
            return state

        blocks = builder.sdiv(builder.add(count, count.type(BLOCK - 1)), count.type(BLOCK))
        places = [memory + word * LANES for word in range(4)]
        state = repeat(builder, blocks, [place.load() for place in places], step)
        for place, word in zip(places, state, strict=True):
            place.store(word)

    return fill


# Called with (state, out, count, scale), each writes at least `count` draws and advances `state`.
fill_normal = _filler(_normal_pair)  # from N(0, scale²)
fill_uniform = _filler(_uniform_pair)  # uniform on ±scale
