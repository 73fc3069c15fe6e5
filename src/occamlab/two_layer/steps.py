"""The compiled Langevin step, for neurons whose weights are in units of their prior's scale."""

import math
from typing import NamedTuple

import numpy as np

from occamlab._simd.caching import cached_jit
from occamlab._simd.random import BLOCK, fill_normal

_compiled = cached_jit(fastmath={"reassoc", "contract"})


class Energy(NamedTuple):
    """With g_b = a_b φ(w_b·x) over the examples, and c the coupling, the data's energy is

        (c |Σ g_b|² + (1 - c) Σ |g_b|² - 2 y·Σ g_b) precision / 2.

    c = 1 is a network. c = (width - 1) / (neurons - 1) lets each neuron see width - 1 times the
    mean of the others, which tends to the single-neuron theory as the neurons grow in number.
    """

    x: np.ndarray
    y: np.ndarray
    precision: float
    coupling: float
    width: int
    ard_shape: float  # infinite for the plain prior
    tanh: bool
    frozen: bool


@_compiled
def input_precisions(energy: Energy, w: np.ndarray) -> np.ndarray:
    """E[rho_j | w], which gives the exact force of the prior with rho integrated out."""
    if math.isinf(energy.ard_shape):
        return np.ones(w.shape[1], np.float32)
    squares = np.zeros(w.shape[1], np.float32)
    for b in range(len(w)):
        for j in range(len(squares)):
            squares[j] += w[b, j] * w[b, j]
    half = energy.width / 2
    precisions = (energy.ard_shape + half) / (energy.ard_shape + half / len(w) * squares)
    return precisions.astype(np.float32)


@_compiled
def advance(
    energy: Energy,
    a: np.ndarray,
    w: np.ndarray,
    kicks: np.ndarray,
    random_state: np.ndarray,
    step_size: float,
    steps: int,
) -> None:
    """Take steps of Leimkuhler and Matthews, in place. `kicks` holds the last step's normals.

    Averaging successive normals removes the bias that Euler's step has on any Gaussian.
    """
    neurons, d = w.shape
    rows = len(energy.y)
    columns = np.ascontiguousarray(energy.x.T)
    hidden = np.empty((neurons, rows), np.float32)
    shared = np.empty(rows, np.float32)
    a_force, w_force = np.empty_like(a), np.empty_like(w)
    fresh = np.empty(len(kicks) + BLOCK, np.float32)
    h, spread = np.float32(step_size), np.float32(math.sqrt(step_size / 2))
    for _ in range(steps):
        np.dot(w, columns, hidden)
        _activate(energy, a, hidden, shared)
        _pull_back(energy, a, hidden, shared, a_force)
        fill_normal(random_state, fresh, len(kicks), np.float32(1))
        for b in range(neurons):
            a[b] += h * (a_force[b] - a[b]) + spread * (kicks[b] + fresh[b])
        if not energy.frozen:
            np.dot(hidden, energy.x, w_force)
            rho = input_precisions(energy, w)
            for b in range(neurons):
                old, new = kicks[neurons + b * d :], fresh[neurons + b * d :]
                for j in range(d):
                    w[b, j] += h * (w_force[b, j] - rho[j] * w[b, j]) + spread * (old[j] + new[j])
        for i in range(len(kicks)):
            kicks[i] = fresh[i]
        if not math.isfinite(a[0]):
            return


@_compiled
def _activate(energy: Energy, a: np.ndarray, hidden: np.ndarray, shared: np.ndarray) -> None:
    """Apply φ to `hidden`, and put in `shared` the residual that all neurons see."""
    shared[:] = energy.y
    for b in range(len(a)):
        row, weight = hidden[b], np.float32(energy.coupling * a[b])
        if energy.tanh:
            for i in range(len(row)):
                row[i] = math.tanh(row[i])
                shared[i] -= weight * row[i]
        else:
            for i in range(len(row)):
                row[i] = row[i] if row[i] > 0 else np.float32(0)
                shared[i] -= weight * row[i]


@_compiled
def _pull_back(
    energy: Energy, a: np.ndarray, hidden: np.ndarray, shared: np.ndarray, a_force: np.ndarray
) -> None:
    """Fill `a_force`, and overwrite `hidden` with the force on each pre-activation."""
    zero, one, tanh = np.float32(0), np.float32(1), energy.tanh
    for b in range(len(a)):
        row, total = hidden[b], zero
        own, gain = np.float32((1 - energy.coupling) * a[b]), np.float32(energy.precision * a[b])
        for i in range(len(row)):
            value = row[i]
            residual = shared[i] - own * value
            total += residual * value
            slope = one - value * value if tanh else (one if value > 0 else zero)
            row[i] = gain * residual * slope
        a_force[b] = energy.precision * total
