"""Inverse trigonometric functions in float64, as polynomials that LLVM vectorises in any loop."""

import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial

_inline = njit(inline="always", fastmath={"contract"}, error_model="numpy")


def _fit(function: Callable[[np.ndarray], np.ndarray], degree: int, end: float) -> np.ndarray:
    """The coefficients, constant first, of the Chebyshev interpolant on [0, end]."""
    return Chebyshev.interpolate(function, degree, domain=[0, end]).convert(kind=Polynomial).coef


_ARCSINE = tuple(_fit(lambda s: np.arcsin(np.sqrt(s)) / np.sqrt(s), 11, 0.25))
_ANGLE = tuple(_fit(lambda t: 2 * np.arcsin(np.sqrt(t / 2)) / np.sqrt(t), 17, 1.0))
_INTEGRAL = tuple(coefficient / (power + 1.5) for power, coefficient in enumerate(_ANGLE))


@_inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Two interleaved Horner chains, to halve the wait. The length is even."""
    square, even, odd = x * x, coefficients[-2], coefficients[-1]
    for k in range(len(coefficients) - 4, -1, -2):
        even = even * square + coefficients[k]
        odd = odd * square + coefficients[k + 1]
    return odd * x + even


@_inline
def arcsine(x: float) -> float:
    """For |x| <= 1, with a small relative error even near 0."""
    size = abs(x)
    square = x * x if size <= 0.5 else 0.5 - 0.5 * size
    ratio = _polynomial(_ARCSINE, square)
    far = math.pi / 2 - 2 * math.sqrt(square) * ratio
    return math.copysign(size * ratio if size <= 0.5 else far, x)


@_inline
def angle(gap: float) -> float:
    """arccos(1 - gap), for 0 <= gap <= 1."""
    return math.sqrt(gap) * _polynomial(_ANGLE, gap)


@_inline
def angle_integral(gap: float) -> float:
    """The integral of `angle` from 0: sin t - t cos t at t = angle(gap), without cancellation."""
    return gap * math.sqrt(gap) * _polynomial(_INTEGRAL, gap)
