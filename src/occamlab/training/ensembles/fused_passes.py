"""The compiled forward and backward passes of one MLP, on LANES examples at a time.

A layer's matrix is padded with zeros to `rows` by `stride`, and its bias is column `fan_in`, which
meets an input fixed at 1. Activations are in panels (see `_simd.backprop`), one after another.
"""

import math
from typing import NamedTuple

import numpy as np

from occamlab._simd.activations import activate, activate_with_slopes
from occamlab._simd.backprop import TILE, backward_tile, forward_tile, gradient_tile, transpose_tile
from occamlab._simd.caching import cached_jit
from occamlab._simd.lanes import LANES

_FIELDS = "fan_in fan_out rows stride at inputs_at outputs_at activation has_bias"
LAYER = np.dtype([(name, np.int64) for name in _FIELDS.split()])
compiled = cached_jit(error_model="numpy")
# For functions that allocate nothing: counting references to their arrays would cost a microsecond
# a step. Numba passes the option on to whatever they call.
in_place = cached_jit(error_model="numpy", _nrt=False)


class Workspace(NamedTuple):
    """`deltas` holds the activations' slopes, until the backward pass multiplies into them."""

    values: np.ndarray
    deltas: np.ndarray
    tile: np.ndarray
    starts: np.ndarray
    panel_rows: np.ndarray


@compiled
def zeros(size: int) -> np.ndarray:
    """A float32 buffer whose vectors never straddle a cache line."""
    buffer = np.zeros(size + LANES, np.float32)
    skip = -np.int64(buffer.ctypes.data) // 4 % LANES
    return buffer[skip : skip + size]


@in_place
def forward(
    layers: np.ndarray,
    weights: np.ndarray,
    work: Workspace,
    inputs: np.ndarray,
    examples: np.ndarray,
    with_slopes: bool,
) -> None:
    """Run the layers on up to LANES rows of `inputs`, whose length is the first one's stride."""
    values, entry = work.values, layers[0]
    for lane in range(LANES):
        work.starts[lane] = examples[min(lane, len(examples) - 1)] * entry.stride
    for column in range(0, entry.stride, LANES):
        transpose_tile(values, entry.inputs_at + column * LANES, inputs, column, work.starts)
    for index in range(len(layers)):
        layer = layers[index]
        source, target, stride = layer.inputs_at, layer.outputs_at, layer.stride
        _set_row(values, source + layer.fan_in * LANES, layer.has_bias)
        for row in range(0, layer.rows, TILE):
            at = layer.at + row * stride
            forward_tile(
                values, target + row * LANES, source, weights, at, stride, layer.fan_in + 1
            )
        if with_slopes:
            activate_with_slopes(values, work.deltas, target, layer.fan_out, layer.activation)
        else:
            activate(values, target, layer.fan_out, layer.activation)


@in_place
def backward(
    layers: np.ndarray,
    weights: np.ndarray,
    work: Workspace,
    count: int,
    gradient: np.ndarray,
    add: bool,
) -> None:
    """From the output deltas of `count` examples, write the gradient, or add to it."""
    deltas, tile = work.deltas, work.tile
    for index in range(len(layers) - 1, -1, -1):
        layer = layers[index]
        source, target, stride = layer.inputs_at, layer.outputs_at, layer.stride
        for column in range(0, stride, LANES):
            transpose_tile(tile, 0, work.values, source + column * LANES, work.panel_rows)
            for row in range(0, layer.rows, TILE):
                at = layer.at + row * stride + column
                gradient_tile(gradient, at, stride, deltas, target + row * LANES, tile, count, add)
        if index > 0:  # the slopes past fan_in are 0, which keeps the padding at 0
            for unit in range(0, layer.fan_in, TILE):
                at = layer.at + unit
                backward_tile(
                    deltas, source + unit * LANES, target, weights, at, stride, layer.fan_out
                )


@in_place
def is_wrong(values: np.ndarray, at: int, outputs: int, label: int) -> bool:
    """For one example, whose outputs are LANES apart from `at`."""
    if outputs == 1:
        return (values[at] > 0) != (label == 1)
    top = 0
    for output in range(1, outputs):
        if values[at + output * LANES] > values[at + top * LANES]:
            top = output
    return top != label


@in_place
def example_loss(values: np.ndarray, at: int, outputs: int, label: int, square: bool) -> float:
    """As `Classification.loss` defines it."""
    if square:
        total = 0.0
        for output in range(outputs):
            total += (values[at + output * LANES] - _target(outputs, output, label)) ** 2
        return total / (2 * outputs)
    if outputs == 1:
        against = (1.0 - 2 * label) * values[at]
        return max(against, 0.0) + math.log1p(math.exp(-abs(against)))
    return _log_sum_exp(values, at, outputs) - values[at + label * LANES]


@in_place
def write_loss_slopes(
    values: np.ndarray,
    deltas: np.ndarray,
    at: int,
    outputs: int,
    label: int,
    square: bool,
    scale: float,
) -> None:
    """`scale` times the derivative of one example's loss by each of its outputs."""
    if outputs == 1 and not square:
        sign = 2.0 * label - 1
        deltas[at] = -scale * sign / (1 + math.exp(sign * values[at]))
        return
    normaliser = 0.0 if square else _log_sum_exp(values, at, outputs)
    for output in range(outputs):
        value = values[at + output * LANES]
        if square:
            slope = (value - _target(outputs, output, label)) / outputs
        else:
            slope = math.exp(value - normaliser) - (output == label)
        deltas[at + output * LANES] = scale * slope


@in_place
def _target(outputs: int, output: int, label: int) -> float:
    return 2.0 * label - 1 if outputs == 1 else math.sqrt(outputs) * (output == label)


@in_place
def _log_sum_exp(values: np.ndarray, at: int, outputs: int) -> float:
    top, total = -math.inf, 0.0
    for output in range(outputs):
        top = max(top, values[at + output * LANES])
    for output in range(outputs):
        total += math.exp(values[at + output * LANES] - top)
    return top + math.log(total)


@in_place
def _set_row(values: np.ndarray, at: int, value: float) -> None:
    for lane in range(LANES):
        values[np.uint64(at + lane)] = value
