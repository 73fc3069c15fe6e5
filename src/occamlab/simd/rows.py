"""Weighted sums of a few long rows, for updating one unit of a network."""

from typing import Any

from llvmlite import ir
from numba import float32, int64, void
from numba.core import cgutils

from occamlab.simd.lanes import (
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
    """out (length) = start (length) + weights (depth) @ rows (depth, length). SPAN divides length."""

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
