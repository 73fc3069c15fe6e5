"""Conjugate gradients, which also give the Lanczos quadrature of a log determinant.

For z of random signs, zᵀ ln(A) z has mean ln det A (Ubaru, Chen and Saad, *Fast estimation of
tr(f(A)) via stochastic Lanczos quadrature*, 2017).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal


class Iterated(NamedTuple):
    """For each right side b, A⁻¹b and bᵀ ln(A) b."""

    solutions: np.ndarray
    log_forms: np.ndarray
    steps: int
    converged: bool


def conjugate_gradients(
    multiply: Callable[[np.ndarray], np.ndarray],
    sides: np.ndarray,
    tolerances: np.ndarray,
    most_steps: int,
) -> Iterated:
    """Each row of `sides` goes on until its residual is its tolerance times its own length.

    `multiply` takes any number of rows, and gives each times the positive definite matrix A.

    >>> found = conjugate_gradients(lambda v: v * [2.0, 4.0], np.ones((1, 2)), np.array([1e-9]), 5)
    >>> found.solutions, np.exp(found.log_forms).round(6)
    (array([[0.5 , 0.25]]), array([8.]))
    """
    solutions, residuals, directions = np.zeros(sides.shape), sides.copy(), sides.copy()
    initial = np.einsum("ij,ij->i", sides, sides)
    squares, goals = initial.copy(), tolerances**2 * initial
    histories: list[list[tuple[float, float]]] = [[] for _ in sides]
    active, steps = np.flatnonzero(squares > goals), 0
    while len(active) and steps < most_steps:
        going, steps = [], steps + 1
        for i, product in zip(active, multiply(directions[active]), strict=True):
            if not (curvature := directions[i] @ product) > 0:  # rounding has spoilt the matrix
                continue
            length = squares[i] / curvature
            solutions[i] += length * directions[i]
            residuals[i] -= length * product
            shrinkage = residuals[i] @ residuals[i] / squares[i]
            directions[i] = residuals[i] + shrinkage * directions[i]
            squares[i] *= shrinkage
            histories[i].append((length, shrinkage))
            if squares[i] > goals[i]:
                going.append(i)
        active = np.array(going, int)
    log_forms = initial * [_mean_log(history) for history in histories]
    return Iterated(solutions, log_forms, steps, bool((squares <= goals).all()))


def _mean_log(history: list[tuple[float, float]]) -> float:
    """Of the eigenvalues, weighted by the right side, from the steps' tridiagonal matrix."""
    if not history:
        return 0.0
    lengths, shrinkages = np.transpose(history)
    diagonal = 1 / lengths + np.append(0, shrinkages / lengths)[:-1]
    values, vectors = eigh_tridiagonal(diagonal, (np.sqrt(shrinkages) / lengths)[:-1])
    return float(vectors[0] ** 2 @ np.log(values.clip(min=np.finfo(float).eps)))
