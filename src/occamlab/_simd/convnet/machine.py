"""One thread's program and memory, and the calls that compiled code makes on them.

Numba would compile a pass again into every function above it, and for users who never need it.
So the passes are called by address, and this file does not import them.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import int32, int64, void

from occamlab._simd.backprop import transpose_tile
from occamlab._simd.caching import cached_jit
from occamlab._simd.lanes import FLOATS, LANES, Memory, vector_code

_in_place = cached_jit(error_model="numpy", _nrt=False)
# Not literals, for each of which Numba would compile `forward` again.
MEASURING, AS_MEASURED = np.bool_(True), np.bool_(False)


class Machine(NamedTuple):
    """Places and sizes count floats. `width` is that of a padded row of inputs."""

    program: np.ndarray
    weights: np.ndarray
    gradient: np.ndarray
    values: np.ndarray
    deltas: np.ndarray
    starts: np.ndarray
    width: int = 0
    inputs_at: int = 0
    outputs_at: int = 0
    output_size: int = 0
    panel_size: int = 0
    refresh: int = 0
    forward: int = 0
    backward: int = 0


def padded(size: int, multiple: int = LANES) -> int:
    return -(-size // multiple) * multiple


def aligned_zeros(size: int) -> np.ndarray:
    """A float32 buffer whose vectors never straddle a cache line."""
    buffer = np.zeros(size + LANES, np.float32)
    skip = -buffer.ctypes.data // 4 % LANES
    return buffer[skip : skip + size]


def as_rows(x: np.ndarray, spare: int = 0) -> np.ndarray:
    """Inputs as `forward` takes them: flat, and padded to whole vectors after `spare` more."""
    x = np.asarray(x, np.float32).reshape(len(x), -1)
    return np.ascontiguousarray(np.pad(x, ((0, 0), (0, padded(x.shape[1] + spare) - x.shape[1]))))


@vector_code(void(int64, int32[::1], *[FLOATS] * 4, int64, int64))
def _call(
    builder: ir.IRBuilder,
    address: ir.Value,
    program: Memory,
    weights: Memory,
    gradient: Memory,
    values: Memory,
    deltas: Memory,
    rows: ir.Value,
    measures: ir.Value,
) -> None:
    arrays = program, weights, gradient, values, deltas
    arguments = [*(builder.ptrtoint(each.pointer, rows.type) for each in arrays), rows, measures]
    kind = ir.FunctionType(ir.IntType(8).as_pointer(), [rows.type] * len(arguments))
    builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


@_in_place
def refresh(m: Machine) -> None:
    """Call this whenever the weights have changed."""
    _call(m.refresh, m.program, m.weights, m.gradient, m.values, m.deltas, 0, 0)


@_in_place
def forward(m: Machine, inputs: np.ndarray, examples: np.ndarray, measures: bool) -> None:
    """Run these rows of the flat `inputs`, one panel for each LANES of them.

    If it `measures`, BatchNorm takes their statistics. Otherwise it keeps those that it has, and
    there may be only one panel.
    """
    rows, width = len(examples), m.width
    for first in range(0, rows, LANES):
        for lane in range(LANES):
            m.starts[lane] = examples[min(first + lane, rows - 1)] * width
        at = m.inputs_at + first // LANES * m.panel_size
        for column in range(0, width, LANES):
            transpose_tile(m.values, at + column * LANES, inputs, column, m.starts)
    _call(m.forward, m.program, m.weights, m.gradient, m.values, m.deltas, rows, measures)


@_in_place
def backward(m: Machine, rows: int) -> None:
    """After `forward`, add to the gradient from the outputs' deltas, and set those to 0 again."""
    _call(m.backward, m.program, m.weights, m.gradient, m.values, m.deltas, rows, 0)
    for first in range(0, rows, LANES):
        at = m.outputs_at + first // LANES * m.panel_size
        for i in range(m.output_size):
            m.deltas[np.uint64(at + i)] = 0
