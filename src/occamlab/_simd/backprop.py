"""The three products of a dense layer's training step, on panels of LANES examples.

A panel has a row for each unit and a lane for each example. A weight matrix has a row for each
output unit, and its rows are `stride` apart.
"""

from typing import Any

from llvmlite import ir
from numba import boolean, float32, int64, void

from occamlab._simd.lanes import (
    INT,
    LANES,
    Definition,
    Lanes,
    Memory,
    define,
    flat,
    intrinsic,
    repeat,
    scaled,
)

TILE = 8  # enough independent sums to keep two multiply-add units busy
_FLOATS = flat(float32)


def _products(
    left: list[Memory], left_step: ir.Value, right: Memory, depth: ir.Value
) -> list[Lanes]:
    """For each r, the sum over k below `depth` of left[r][k * left_step] * right[k * LANES :]."""
    builder = right.builder

    def step(k: ir.Value, sums: list[Lanes]) -> list[Lanes]:
        row, offset = (right + scaled(builder, k, LANES)).load(), builder.mul(k, left_step)
        return [
            (start + offset).broadcast().multiply_add(row, total)
            for start, total in zip(left, sums, strict=True)
        ]

    zero = Lanes.broadcast(builder, ir.FloatType()(0.0))
    return repeat(builder, depth, [zero] * len(left), step)


@intrinsic
def forward_tile(
    context: Any,
    panels: Any,
    out_at: Any,
    in_at: Any,
    weights: Any,
    weights_at: Any,
    stride: Any,
    depth: Any,
) -> Definition:
    """panels[out_at] (TILE, LANES) = weights (TILE, depth) @ panels[in_at] (depth, LANES)."""

    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        panels, out_at, in_at, weights, weights_at, stride, depth = arguments
        rows = [weights + weights_at + scaled(builder, stride, row) for row in range(TILE)]
        for row, total in enumerate(_products(rows, depth.type(1), panels + in_at, depth)):
            (panels + out_at + row * LANES).store(total)

    return define(void(_FLOATS, int64, int64, _FLOATS, int64, int64, int64), emit)


@intrinsic
def backward_tile(
    context: Any,
    panels: Any,
    out_at: Any,
    in_at: Any,
    weights: Any,
    weights_at: Any,
    stride: Any,
    depth: Any,
) -> Definition:
    """panels[out_at] (TILE, LANES) *= weights (depth, TILE)ᵀ @ panels[in_at] (depth, LANES)."""

    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        panels, out_at, in_at, weights, weights_at, stride, depth = arguments
        columns = [weights + weights_at + column for column in range(TILE)]
        for row, total in enumerate(_products(columns, stride, panels + in_at, depth)):
            place = panels + out_at + row * LANES
            place.store(total * place.load())

    return define(void(_FLOATS, int64, int64, _FLOATS, int64, int64, int64), emit)


@intrinsic
def gradient_tile(
    context: Any,
    out: Any,
    out_at: Any,
    stride: Any,
    deltas: Any,
    deltas_at: Any,
    inputs: Any,
    examples: Any,
    add: Any,
) -> Definition:
    """out (TILE, LANES) = deltas (TILE, examples) @ inputs (examples, LANES), plus out if `add`."""

    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        out, out_at, stride, deltas, deltas_at, inputs, examples, add = arguments
        rows = [deltas + deltas_at + row * LANES for row in range(TILE)]
        totals = _products(rows, examples.type(1), inputs, examples)
        places = [out + out_at + scaled(builder, stride, row) for row in range(TILE)]
        with builder.if_else(add) as (adding, replacing):
            with adding:
                for place, total in zip(places, totals, strict=True):
                    place.store(total + place.load())
            with replacing:
                for place, total in zip(places, totals, strict=True):
                    place.store(total)

    return define(void(_FLOATS, int64, int64, _FLOATS, int64, _FLOATS, int64, boolean), emit)


@intrinsic
def transpose_tile(
    context: Any, out: Any, out_at: Any, data: Any, data_at: Any, starts: Any
) -> Definition:
    """out (LANES, LANES) = the transpose of the rows that begin at data[data_at + starts[r]]."""

    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        out, out_at, data, data_at, starts = arguments
        rows = [(data + data_at + builder.load((starts + r).pointer)).load() for r in range(LANES)]
        half = LANES // 2
        orders = [
            ir.Constant(
                ir.VectorType(INT, LANES), [first + i // 2 + i % 2 * LANES for i in range(LANES)]
            )
            for first in (0, half)
        ]
        # A perfect shuffle rotates the bits of a position by one; enough of them swap its halves.
        for _ in range(half.bit_length()):
            rows = [
                Lanes(builder, builder.shuffle_vector(rows[r].value, rows[r + half].value, order))
                for r in range(half)
                for order in orders
            ]
        for r, row in enumerate(rows):
            (out + out_at + r * LANES).store(row)

    return define(void(_FLOATS, int64, _FLOATS, int64, flat(int64)), emit)
