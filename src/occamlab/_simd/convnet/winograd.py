"""3 x 3 convolutions with a quarter of the products (Lavin and Gray, arXiv:1509.09308).

Filters and 6 x 6 patches are evaluated at six points on each axis, multiplied there as a linear
layer for each pair of points, and turned into 4 x 4 outputs. The backward pass is the transpose.

A patch's item has the places of its 36 inputs, then those of its 16 outputs.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numpy.polynomial import polynomial

from occamlab._simd.convnet.emitting import (
    Held,
    Panel,
    Pass,
    Record,
    Scalars,
    Vectors,
    Whole,
    Words,
    steps,
)
from occamlab._simd.convnet.nodes import PATCH, POINTS, TILE
from occamlab._simd.convnet.products import (
    BLOCK,
    add_block,
    correlate,
    multiply,
    multiply_back,
    pair_up,
)
from occamlab._simd.lanes import INT, LANES, Lanes

_WINDOW = POINTS - PATCH + 1
_GRID = POINTS**2
_FINITE = np.array([0, 5 / 8, -5 / 8, 3 / 2, -3 / 2])  # they round less than 0, ±1 and ±2 do
_OTHERS = [np.delete(_FINITE, i) for i in range(len(_FINITE))]


def _powers(count: int) -> np.ndarray:
    """The last point is infinity, where a polynomial's value is its leading coefficient."""
    return np.vstack([np.vander(_FINITE, count, increasing=True), np.eye(count)[-1]])


def _halved(matrix: np.ndarray) -> np.ndarray:
    """The rows for ±p become their even and odd parts, which have half as many terms."""
    parts = matrix.copy()
    parts[1:5:2] = (matrix[1:5:2] + matrix[2:5:2]) / 2
    parts[2:5:2] = (matrix[1:5:2] - matrix[2:5:2]) / 2
    return parts


_ROOTED = [np.append(polynomial.polyfromroots(roots), 0) for roots in _OTHERS]
_GAPS = [np.prod(point - roots) for point, roots in zip(_FINITE, _OTHERS, strict=True)]
_INPUTS = _halved(np.vstack([*_ROOTED, polynomial.polyfromroots(_FINITE)]))
_FILTERS = _halved(_powers(_WINDOW) / np.append(_GAPS, 1)[:, None])
_OUTPUTS = _halved(_powers(PATCH))


def applies(run: Pass, node: Record) -> ir.Value:
    """Whether the node takes this method, with the weights that it has now.

    Rounding leaves a trace where a whole window is 0. Without a bias to hide it, that would turn on
    a ReLU that is off in the direct sum, and the bias would get another gradient.
    """
    builder, biases = run.builder, run.weights + node.bias
    chosen = Held([node.patches.as_lanes()])
    with node.patches.when(), node.keeps_zeros.when():
        for channel in steps(node.channels):
            chosen[0] = chosen[0].replace_where(biases[channel].compare("==", 0.0), 0.0)
    return builder.extract_element(chosen[0].compare("!=", 0.0).value, INT(0))


def transform_filters(run: Pass, node: Record) -> None:
    for tile in steps(node.tiles):
        taps = (run.weights + node.weight + tile * node.tile_stride).vectors
        out = run.values + node.filters + tile * _tap_size(node)
        for i in steps(_tap_size(node)):
            window = [taps[i + _tap_size(node) * tap] for tap in range(_WINDOW**2)]
            for point, value in enumerate(_to_points(_FILTERS, window)):
                out[i + _filter_stride(node) * point] = value


def add_filter_gradient(run: Pass, node: Record) -> None:
    """Move what `backward` has gathered at the points into the gradient."""
    for tile in steps(node.tiles):
        taps = (run.gradient + node.weight + tile * node.tile_stride).vectors
        gathered = run.deltas + node.filters + tile * _tap_size(node)
        for i in steps(_tap_size(node)):
            places = [i + _filter_stride(node) * point for point in range(_GRID)]
            for tap, slope in enumerate(_from_points(_FILTERS, [gathered[at] for at in places])):
                taps[i + _tap_size(node) * tap] += slope
            for at in places:
                gathered[at] = run.zero


def forward(run: Pass, node: Record, panel: Panel) -> None:
    stride = run.header.point_stride
    inputs, outputs = run.values, run.values + stride * _GRID
    for _, patch in run.groups(node.patches):
        _spread(_INPUTS, panel.values, patch.words, node.source_channels, inputs, stride)
        for point in steps(stride.like(_GRID)):
            filters = Scalars((run.values + node.filters + point * _filter_stride(node)).memory)
            for tile in steps(node.tiles):
                sums, weights = Held([run.zero] * TILE), filters + tile * node.source_tiles * BLOCK
                multiply(sums, weights, inputs + point * stride, node.source_channels)
                for r, total in enumerate(sums):
                    (outputs + point * stride + tile * TILE)[r] = total
        for channel in steps(node.channels):
            grid = [outputs[channel + stride * point] for point in range(_GRID)]
            bias = run.weights[node.bias + channel]
            for i, value in enumerate(_from_points(_OUTPUTS, grid)):
                panel.values[channel + patch.words[_GRID + i]] = (value + bias).at_least(node.floor)


def backward(run: Pass, node: Record, panel: Panel) -> None:
    """The patches are transformed again, which costs less than keeping them would."""
    stride = run.header.point_stride
    inputs, outputs = run.values, run.values + stride * _GRID
    tile_stride = node.source_tiles * BLOCK
    for _, patch in run.groups(node.patches):
        _spread(_INPUTS, panel.values, patch.words, node.source_tiles * TILE, inputs, stride)
        _spread(_OUTPUTS, panel.deltas, patch.words + _GRID, node.tiles * TILE, outputs, stride)
        for point in steps(stride.like(_GRID)):
            x, deltas = inputs + point * stride, outputs + point * stride
            at, paired = node.filters + point * _filter_stride(node), run.deltas
            filters, gathered = Scalars((run.values + at).memory), Scalars((run.deltas + at).memory)
            pair_up(deltas, node.tiles, paired)
            for source_tile in steps(node.source_tiles):
                tile_of_x, first = x + source_tile * TILE, source_tile * BLOCK
                for tile in steps(node.tiles):
                    sums = Held([run.zero] * TILE)
                    correlate(sums, tile_of_x, paired + tile * TILE)
                    add_block((gathered + first + tile * tile_stride).vectors, sums)
                sums = Held([run.zero] * TILE)
                multiply_back(sums, filters + first, tile_stride, deltas, node.tiles)
                for r, total in enumerate(sums):
                    tile_of_x[r] = total
        with node.returns.when():
            for channel in steps(node.source_channels):
                grid = [inputs[channel + stride * point] for point in range(_GRID)]
                for i, slope in enumerate(_from_points(_INPUTS, grid)):
                    panel.deltas[channel + patch.words[i]] += slope


def _spread(
    matrix: np.ndarray, source: Vectors, places: Words, channels: Whole, out: Vectors, stride: Whole
) -> None:
    for channel in steps(channels):
        patch = [source[channel + places[i]] for i in range(matrix.shape[1] ** 2)]
        for point, value in enumerate(_to_points(matrix, patch)):
            out[channel + stride * point] = value


def _tap_size(node: Record) -> Whole:
    """The vectors of weights from one position of the window to one tile."""
    return node.source_tiles * (BLOCK // LANES)


def _filter_stride(node: Record) -> Whole:
    """Odd, so that the points do not compete for the same few sets of the cache."""
    return node.tiles * _tap_size(node) + 1


def _to_points(matrix: np.ndarray, square: Sequence[Lanes]) -> list[Lanes]:
    return _on_both_axes(lambda line: _butterfly(_product(matrix, line)), square, matrix.shape[1])


def _from_points(matrix: np.ndarray, square: Sequence[Lanes]) -> list[Lanes]:
    return _on_both_axes(lambda line: _product(matrix.T, _butterfly(line)), square, POINTS)


def _on_both_axes(
    transform: Callable[[Sequence[Lanes]], list[Lanes]], square: Sequence[Lanes], side: int
) -> list[Lanes]:
    columns = [transform(square[column::side]) for column in range(side)]
    return [value for row in zip(*columns, strict=True) for value in transform(row)]


def _butterfly(line: Sequence[Lanes]) -> list[Lanes]:
    zero, a, b, c, d, infinity = line
    return [zero, a + b, a - b, c + d, c - d, infinity]


def _product(matrix: np.ndarray, line: Sequence[Lanes]) -> list[Lanes]:
    results = []
    for row in matrix.tolist():
        terms = [(factor, x) for factor, x in zip(row, line, strict=True) if factor]
        (factor, total), *others = sorted(terms, key=lambda term: term[0] != 1)
        total = total if factor == 1 else total * factor
        for factor, x in others:
            total = total + x if factor == 1 else x.multiply_add(factor, total)
        results.append(total)
    return results
