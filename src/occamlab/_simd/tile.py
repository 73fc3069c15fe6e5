"""Small blocks of matrix products, held in registers while they are summed."""

from llvmlite.ir import IRBuilder, Value
from numba import float64, int64, uint64, void

from occamlab._simd.lanes import FLOATS, LANES, Lanes, Memory, repeat, scaled, vector_code

ROWS = 5  # with 256-bit vectors: ten sums, two operands and a weight, in sixteen registers
GRAM_ROWS, GRAM_LANES = 4, 8


def _add_products(
    sums: list[Lanes], left: Memory, left_stride: int, right: Memory, depth: Value
) -> list[Lanes]:
    """sums[r] += left[k * left_stride + r] * right[k * LANES :], for every k below `depth`."""
    builder, lanes = left.builder, sums[0].value.type.count

    def step(k: Value, sums: list[Lanes]) -> list[Lanes]:
        column = left + scaled(builder, k, left_stride)
        row = (right + scaled(builder, k, LANES)).load(lanes)
        return [(column + r).broadcast(lanes).multiply_add(row, s) for r, s in enumerate(sums)]

    return repeat(builder, depth, sums, step)


@vector_code(void(*(FLOATS, int64) * 4, int64))
def affine_tile(
    builder: IRBuilder,
    out: Memory,
    out_at: Value,
    weights: Memory,
    weights_at: Value,
    inputs: Memory,
    inputs_at: Value,
    biases: Memory,
    biases_at: Value,
    depth: Value,
) -> None:
    """out (ROWS, LANES) = weights (depth, ROWS)ᵀ @ inputs (depth, LANES) + biases (ROWS)."""
    sums = [(biases + biases_at + row).broadcast() for row in range(ROWS)]
    totals = _add_products(sums, weights + weights_at, ROWS, inputs + inputs_at, depth)
    for row, total in enumerate(totals):
        (out + out_at + row * LANES).store(total)


@vector_code(void(float64[::1], int64, int64, float64[::1], int64, int64, int64))
def add_gram_tile(
    builder: IRBuilder,
    out: Memory,
    out_at: Value,
    stride: Value,
    data: Memory,
    left: Value,
    right: Value,
    depth: Value,
) -> None:
    """out (GRAM_ROWS, GRAM_LANES) += Aᵀ B in float64, for columns A and B of (depth, LANES) blocks.

    The rows of `out` are `stride` apart; A starts at `left` and B at `right`.
    """
    rows = [out + out_at + scaled(builder, stride, row) for row in range(GRAM_ROWS)]
    sums = [row.load(GRAM_LANES) for row in rows]
    totals = _add_products(sums, data + left, LANES, data + right, depth)
    for row, total in zip(rows, totals, strict=True):
        row.store(total)


@vector_code(uint64(FLOATS, int64))
def positive_bits(builder: IRBuilder, values: Memory, at: Value) -> Value:
    """Bit i is set where values[at + i] > 0, for the LANES values from `at`."""
    return (values + at).load().compare(">", 0.0).mask_bits()


@vector_code(uint64(FLOATS, int64))
def finite_bits(builder: IRBuilder, values: Memory, at: Value) -> Value:
    """Bit i is set where values[at + i] is finite."""
    return ((values + at).load() * 0.0).compare("==", 0.0).mask_bits()
