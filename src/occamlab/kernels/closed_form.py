"""The infinite-width kernel of an MLP, layer by layer."""

from collections.abc import Callable, Sequence

import numpy as np

from occamlab.errors import InputError
from occamlab.kernels.kernel import Kernel
from occamlab.models.laws import DenseLayer, Law

_TILE_ENTRIES = 2**15  # a tile goes through every layer while it is in the cache

# E[phi(u) phi(v)] for zero-mean Gaussian u and v, from their covariance and their two variances.
Rule = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _identity(covariance: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return covariance


def _relu(covariance: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    scale = np.sqrt(left) * np.sqrt(right)
    cosine = np.clip(covariance / np.where(scale > 0, scale, 1), -1, 1)
    # Near ±1 both terms are steep in the cosine, but their sum is not, provided the sine is
    # computed from factors that do not round.
    sine = np.sqrt((1 - cosine) * (1 + cosine))
    return scale * (sine + np.arccos(-cosine) * cosine) / (2 * np.pi)


_RULES: dict[str, Rule] = {"identity": _identity, "relu": _relu}


def has_closed_form(layers: Sequence[DenseLayer] | None) -> bool:
    return layers is not None and all(
        layer.activation in _RULES and is_centered(layer.weight) and is_centered(layer.bias)
        for layer in layers
    )


def is_centered(law: Law) -> bool:
    return law.kind != "constant" or law.scale == 0


def mlp_kernel(layers: Sequence[DenseLayer], x: np.ndarray, x2: np.ndarray | None = None) -> Kernel:
    rows = x.reshape(len(x), -1).astype(np.float64)
    columns = rows if x2 is None else x2.reshape(len(x2), -1).astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        matrix = rows @ columns.T / rows.shape[1]
        if x2 is None:
            left = right = matrix.diagonal().copy()
        else:
            left, right = (rows**2).mean(axis=1), (columns**2).mean(axis=1)
        step = max(1, _TILE_ENTRIES // len(columns))
        for start in range(0, len(rows), step):
            band, wanted = slice(start, start + step), slice(start if x2 is None else 0, None)
            tile = _propagate(layers, matrix[band, wanted], left[band, None], right[wanted])
            matrix[band, wanted] = tile
            if x2 is None:
                matrix[wanted, band] = tile.T
    if not np.isfinite(matrix).all():
        raise InputError("The kernel overflows. Scale the inputs or the initial weights down.")
    return Kernel(matrix, "closed form at infinite width")


def _propagate(
    layers: Sequence[DenseLayer], covariance: np.ndarray, left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    for layer in layers:
        gain, bias = layer.fan_in * layer.weight.second_moment, layer.bias.second_moment
        covariance, left, right = (gain * moment + bias for moment in (covariance, left, right))
        rule = _RULES[layer.activation]
        covariance = rule(covariance, left, right)
        left, right = rule(left, left, left), rule(right, right, right)
    return covariance
