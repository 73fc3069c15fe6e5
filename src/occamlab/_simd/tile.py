"""Small blocks of matrix products, held in registers while they are summed."""

from typing import Any

from llvmlite import ir
from numba import float32, float64, int64, uint64, void

from occamlab._simd.lanes import (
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

ROWS = 5  # with 256-bit vectors: ten sums, two operands and a weight, in sixteen registers
GRAM_ROWS, GRAM_LANES = 4, 8


def _add_products(
    sums: list[Lanes], left: Memory, left_stride: int, right: Memory, depth: ir.Value
) -> list[Lanes]:
    """sums[r] += left[k * left_stride + r] * right[k * LANES :], for every k below `depth`."""
    builder, lanes = left.builder, sums[0].value.type.count

    def step(k: ir.Value, sums: list[Lanes]) -> list[Lanes]:
        column = left + scaled(builder, k, left_stride)
        row = (right + scaled(builder, k, LANES)).load(lanes)
        return [(column + r).broadcast(lanes).multiply_add(row, s) for r, s in enumerate(sums)]

    return repeat(builder, depth, sums, step)


@intrinsic
def affine_tile(
    context: Any,
    out: Any,
    out_at: Any,
    weights: Any,
    weights_at: Any,
    inputs: Any,
    inputs_at: Any,
    biases: Any,
    biases_at: Any,
    depth: Any,
) -> Definition:
    """out (ROWS, LANES) = weights (depth, ROWS)ᵀ @ inputs (depth, LANES) + biases (ROWS)."""

    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        out, weights, inputs, biases = (arguments[i] + arguments[i + 1] for i in range(0, 8, 2))
        sums = [(biases + row).broadcast() for row in range(ROWS)]
        for row, total in enumerate(_add_products(sums, weights, ROWS, inputs, arguments[8])):
            (out + row * LANES).store(total)

    return define(void(*(flat(float32), int64) * 4, int64), emit)


@intrinsic
def add_gram_tile(
    context: Any, out: Any, out_at: Any, stride: Any, data: Any, left: Any, right: Any, depth: Any
) -> Definition:
    """out (GRAM_ROWS, GRAM_LANES) += Aᵀ B in float64, for columns A and B of (depth, LANES) blocks.

    The rows of `out` are `stride` apart; A starts at `left` and B at `right`.
    """

    def emit(builder: ir.IRBuilder, *arguments: Any) -> None:
        out, out_at, stride, data, left, right, depth = arguments
        rows = [out + out_at + scaled(builder, stride, row) for row in range(GRAM_ROWS)]
        sums = [row.load(GRAM_LANES) for row in rows]
        totals = _add_products(sums, data + left, LANES, data + right, depth)
        for row, total in zip(rows, totals, strict=True):
            row.store(total)

    return define(void(flat(float64), int64, int64, flat(float64), int64, int64, int64), emit)


@intrinsic
def positive_bits(context: Any, values: Any, at: Any) -> Definition:
    """Bit i is set where values[at + i] > 0, for the LANES values from `at`."""

    def emit(builder: ir.IRBuilder, values: Memory, at: ir.Value) -> ir.Value:
        return (values + at).load().compare(">", 0.0).mask_bits()

    return define(uint64(flat(float32), int64), emit)


@intrinsic
def finite_bits(context: Any, values: Any, at: Any) -> Definition:
    """Bit i is set where values[at + i] is finite."""

    def emit(builder: ir.IRBuilder, values: Memory, at: ir.Value) -> ir.Value:
        return ((values + at).load() * 0.0).compare("==", 0.0).mask_bits()

    return define(uint64(flat(float32), int64), emit)
