"""Kernels that come from no network."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from occamlab._core.arguments import numeric_array, positive_number, real_number, whole_number
from occamlab._core.errors import InputError
from occamlab.gp.matrices import MAX_INPUTS


def rbf(x: Any, x2: Any = None, *, length_scale: float = 1.0) -> np.ndarray:
    """The matrix K(x, x') = exp(-|x - x'|² / (2 length_scale²)), on at most 10,000 inputs a side.

    See Rasmussen and Williams, *Gaussian Processes for Machine Learning* (2006), Eq. 4.9.

    >>> rbf([0, 2], length_scale=2).round(3)
    array([[1.   , 0.607],
           [0.607, 1.   ]])
    """
    length_scale = positive_number("length_scale", length_scale)
    rows = _flat("x", x)
    columns = rows if x2 is None else _flat("x2", x2)
    if rows.shape[1] != columns.shape[1]:
        raise InputError(f"An input of x has {rows.shape[1]} values, but of x2 {columns.shape[1]}.")
    exponent = cdist(rows / length_scale, columns / length_scale, "sqeuclidean")
    exponent /= -2
    return np.exp(exponent, out=exponent)


def equicorrelated(m: int, rho: float) -> np.ndarray:
    """The m x m matrix with 1 on the diagonal and rho, from -1 / (m - 1) to 1, elsewhere.

    The kernels of deep networks tend to this form (Mingard 2025, Appendix F).

    >>> equicorrelated(2, 0.5)
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    m = whole_number("m", m, 1, MAX_INPUTS)
    lowest = -1 / max(m - 1, 1)
    if not lowest <= real_number("rho", rho) <= 1:
        raise InputError(f"For {m:,} inputs rho must lie between {lowest:g} and 1, not {rho!r}.")
    matrix = np.full((m, m), float(rho))
    np.fill_diagonal(matrix, 1)
    return matrix


def _flat(name: str, x: Any) -> np.ndarray:
    inputs = numeric_array(name, x)
    if inputs.ndim == 0 or inputs.size == 0 or len(inputs) > MAX_INPUTS:
        raise InputError(f"{name} must hold 1 to {MAX_INPUTS:,} inputs, not shape {inputs.shape}.")
    return inputs.reshape(len(inputs), -1).astype(np.float64)
