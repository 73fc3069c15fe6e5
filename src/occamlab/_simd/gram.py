"""A square root of the Gram matrix of activations that are stored in panels.

A panel holds LANES inputs: feature k of input i is at
(i // LANES) * stride + k * LANES + i % LANES.
"""

import numpy as np

from occamlab._simd.caching import cached_jit
from occamlab._simd.lanes import LANES
from occamlab._simd.tile import GRAM_LANES, GRAM_ROWS, add_gram_tile

_FEATURES_AT_ONCE = 64
_EPSILON = float(np.finfo(np.float64).eps)


@cached_jit
def gram_root(
    values: np.ndarray, stride: int, features: int, twins: np.ndarray, root: np.ndarray
) -> None:
    """Write an upper triangular U with UᵀU = HᵀH into `root`, in panels of stride m * LANES.

    twins[i] is the first input equal to input i. Their columns are made equal to the last bit, as
    a chaotic network would otherwise grow the rounding error into different labels.
    """
    m = len(twins)
    gram = _gram(values, stride, features, m)
    _factorize(gram, m)
    for row in range(m):
        for column in range(len(gram)):
            source = twins[column] if column < m else -1
            entry = gram[row, source] if source >= row else 0.0
            root[(column // LANES * m + row) * LANES + column % LANES] = entry


@cached_jit
def _gram(values: np.ndarray, stride: int, features: int, m: int) -> np.ndarray:
    """The upper triangle of HᵀH. In float32 its root would keep only half of the digits."""
    panels = -(-m // LANES)
    size, block_stride = panels * LANES, _FEATURES_AT_ONCE * LANES
    gram = np.zeros(size * size)
    block = np.empty(panels * block_stride)
    for first in range(0, features, _FEATURES_AT_ONCE):
        depth = min(_FEATURES_AT_ONCE, features - first)
        for panel in range(panels):
            source, target = values[panel * stride + first * LANES :], block[panel * block_stride :]
            for i in range(depth * LANES):
                target[i] = source[i]
        for column in range(0, m, GRAM_LANES):
            right = column // LANES * block_stride + column % LANES
            for row in range(0, min(m, column + GRAM_LANES), GRAM_ROWS):
                left = row // LANES * block_stride + row % LANES
                add_gram_tile(gram, row * size + column, size, block, left, right, depth)
    return gram.reshape(size, size)


@cached_jit(fastmath={"contract"})
def _factorize(gram: np.ndarray, m: int) -> None:
    """Cholesky's method, in place, on a matrix that may be singular.

    The jitter keeps every pivot positive. It adds noise near float32's own rounding error, and
    none to an input whose activations are all zero.
    """
    for row in range(m):
        gram[row, row] *= 1 + 8 * m * _EPSILON
    for row in range(m):
        pivot = gram[row, row]
        scale = 0.0 if pivot == 0 else 1 / np.sqrt(pivot)
        top = gram[row]
        for column in range(row, m):
            top[column] *= scale
        for lower in range(row + 1, m):
            weight, source, target = top[lower], top[lower:], gram[lower, lower:]
            for i in range(m - lower):
                target[i] -= weight * source[i]
