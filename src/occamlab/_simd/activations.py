"""Activations to float32 accuracy, with no branch and no call to the maths library."""

import math
from collections.abc import Callable, Sequence

from llvmlite.ir import IRBuilder, Value
from numba import int64, void
from numba.core import cgutils

from occamlab._simd.lanes import FLOAT, FLOATS, INT, LANES, Lanes, Memory, scaled, vector_code

# Minimax fits of x P(x²) / Q(x²), constant terms first, with relative error under 3e-8 up to the
# limit, past which the function is 1 in float32.
_TANH_LIMIT = 9.0
_TANH_P = (1.0, 0.1338398037, 0.0034989962, 2.066126464e-05, 1.341982489e-08)
_TANH_Q = (1.0, 0.4671730186, 0.02589020684, 0.0003291038576, 7.804730573e-07)
_ERF_LIMIT = 4.0
_ERF_P = (1.128379167, 0.192935345, 0.05301948286, 0.00385641853, 2.838241605e-4, 1.989879408e-6)
_ERF_Q = (1.0, 0.5043173176, 0.1150962703, 0.01515393645, 0.001178759481, 3.741304468e-05)
_ROUNDER = 1.5 * 2**23


def _odd_rational(x: Lanes, limit: float, p: Sequence[float], q: Sequence[float]) -> Lanes:
    x = x.at_least(-limit).at_most(limit)
    square = x * x
    return x * square.polynomial(p) / square.polynomial(q)


def _erf(x: Lanes) -> Lanes:
    return _odd_rational(x, _ERF_LIMIT, _ERF_P, _ERF_Q)


def _gelu(x: Lanes) -> Lanes:
    z = x * math.sqrt(0.5)
    # Without the exact zero, a large negative x would magnify erf's last-digit error.
    return (x * _erf(z).multiply_add(0.5, 0.5)).replace_where(z.compare("<", -_ERF_LIMIT), 0.0)


RULES: dict[str, Callable[[Lanes], Lanes]] = {
    "relu": lambda x: x.at_least(0.0),
    "tanh": lambda x: _odd_rational(x, _TANH_LIMIT, _TANH_P, _TANH_Q),
    "erf": _erf,
    "gelu": _gelu,
}


def _exp_of_negative(x: Lanes) -> Lanes:
    """e^x = 2^n e^r for x <= 0, with n whole and r small."""
    x = x.at_least(-80.0)
    shifted = x.multiply_add(1 / math.log(2), _ROUNDER)  # n is now in the lowest bits
    remainder = (shifted - _ROUNDER).multiply_add(-math.log(2), x)
    power = remainder.polynomial([1 / math.factorial(k) for k in range(8)])
    return (power.reinterpret(INT) + (shifted.reinterpret(INT) << 23)).reinterpret(FLOAT)


def _gelu_slope(x: Lanes, _: Lanes) -> Lanes:
    z = x * math.sqrt(0.5)
    below = _erf(z).multiply_add(0.5, 0.5).replace_where(z.compare("<", -_ERF_LIMIT), 0.0)
    return (x * _exp_of_negative(x * x * -0.5)).multiply_add(1 / math.sqrt(2 * math.pi), below)


# Derivatives, from the activation's input and its output.
SLOPES: dict[str, Callable[[Lanes, Lanes], Lanes]] = {
    "relu": lambda x, _: x.like(0.0).replace_where(x.compare(">", 0.0), 1.0),
    "tanh": lambda _, y: (y * -1.0).multiply_add(y, 1.0).at_least(0.0),
    "erf": lambda x, _: _exp_of_negative(x * x * -1.0) * (2 / math.sqrt(math.pi)),
    "gelu": _gelu_slope,
    "identity": lambda x, _: x.like(1.0),
}
CODES = {name: code for code, name in enumerate([*RULES, "identity"])}


@vector_code(void(FLOATS, int64, int64, int64))
def activate(builder: IRBuilder, values: Memory, at: Value, vectors: Value, code: Value) -> None:
    """Apply the activation with this code, in place, to `vectors` * LANES values from `at`."""
    for name, rule in RULES.items():
        chosen = builder.icmp_signed("==", code, code.type(CODES[name]))
        with builder.if_then(chosen), cgutils.for_range(builder, vectors) as loop:
            place = values + at + scaled(builder, loop.index, LANES)
            place.store(rule(place.load()))


@vector_code(void(FLOATS, FLOATS, int64, int64, int64))
def activate_with_slopes(
    builder: IRBuilder, values: Memory, slopes: Memory, at: Value, vectors: Value, code: Value
) -> None:
    """As `activate`, and write the activation's derivatives to the same places in `slopes`."""
    for name, slope in SLOPES.items():
        chosen = builder.icmp_signed("==", code, code.type(CODES[name]))
        with builder.if_then(chosen), cgutils.for_range(builder, vectors) as loop:
            offset = builder.add(at, scaled(builder, loop.index, LANES))
            x = (values + offset).load()
            y = RULES[name](x) if name in RULES else x
            (values + offset).store(y)
            (slopes + offset).store(slope(x, y))
