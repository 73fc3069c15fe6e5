"""Copies, weighted sums and totals of a few long rows, for updating one unit of a network.

SPAN divides every length.
"""

from typing import Any

from llvmlite import ir
from numba import float32, int64, types, void
from numba.core import cgutils

from occamlab._simd.lanes import (
    FLOAT,
    INT,
    LANES,
    Definition,
    Lanes,
    define,
    flat,
    intrinsic,
    repeat,
    scaled,
)

SPAN = 4 * LANES  # independent sums, which hide the latency of a multiply-add


@intrinsic
def add_rows(
    context: Any,
    out: Any,
    out_at: Any,
    start: Any,
    start_at: Any,
    weights: Any,
    weights_at: Any,
    rows: Any,
    rows_at: Any,
    depth: Any,
    length: Any,
) -> Definition:
    """out (length) = start (length) + weights (depth) @ rows (depth, length)."""

    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        out, start, weights, rows = (arguments[i] + arguments[i + 1] for i in range(0, 8, 2))
        depth, length = arguments[8:]
        with cgutils.for_range(builder, builder.udiv(length, length.type(SPAN))) as loop:
            at = scaled(builder, loop.index, SPAN)

            def step(k: ir.Value, sums: list[Lanes]) -> list[Lanes]:
                row = (rows + builder.mul(k, length) + at).load(SPAN)
                return [(weights + k).broadcast(SPAN).multiply_add(row, sums[0])]

            (out + at).store(repeat(builder, depth, [(start + at).load(SPAN)], step)[0])

    return define(void(*(flat(float32), int64) * 4, int64, int64), emit)


@intrinsic
def copy_rows(
    context: Any, out: Any, out_at: Any, rows: Any, rows_at: Any, length: Any
) -> Definition:
    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        out, out_at, rows, rows_at, length = arguments
        with cgutils.for_range(builder, builder.udiv(length, length.type(SPAN))) as loop:
            at = scaled(builder, loop.index, SPAN)
            (out + out_at + at).store((rows + rows_at + at).load(SPAN))

    return define(void(*(flat(float32), int64) * 2, int64), emit)


@intrinsic
def shortfall_and_square(
    context: Any, values: Any, at: Any, factors: Any, offsets: Any, length: Any
) -> Definition:
    """The sums of max(0, -v) and of v², for v = factors * values + offsets."""

    def emit(builder: ir.IRBuilder, *arguments: Any) -> ir.Value:
        values, start, factors, offsets, length = arguments

        def step(index: ir.Value, sums: list[Lanes]) -> list[Lanes]:
            at = scaled(builder, index, LANES)
            v = (values + start + at).load()
            v = v.multiply_add((factors + at).load(), (offsets + at).load())
            return [sums[0] - v.at_most(0.0), v.multiply_add(v, sums[1])]

        zero = Lanes.broadcast(builder, FLOAT(0))
        sums = repeat(builder, builder.udiv(length, length.type(LANES)), [zero, zero], step)
        return cgutils.pack_array(builder, [_total(vector) for vector in sums])

    row = flat(float32)
    return define(types.UniTuple(float32, 2)(row, int64, row, row, int64), emit)


def _total(vector: Lanes) -> ir.Value:
    builder = vector.builder
    for shift in (LANES >> halving for halving in range(1, LANES.bit_length())):
        partners = ir.Constant(ir.VectorType(INT, LANES), [lane ^ shift for lane in range(LANES)])
        vector += Lanes(builder, builder.shuffle_vector(vector.value, vector.value, partners))
    return builder.extract_element(vector.value, INT(0))
