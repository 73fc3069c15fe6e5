"""The compiled loops over a tile of covariances.

A pointwise loop takes k[g, i, j], with numbers for its rows in left[:, g, i] and for its columns in
right[:, g, j]. It writes E[f(u) f(v)] to `value`, and E[f'(u) f'(v)] to `slope` unless it is empty.
"""

import math

import numpy as np
from numba import uint64

from occamlab._simd.arcs import angle, angle_integral, arcsine
from occamlab._simd.caching import cached_jit

Array = np.ndarray
_compiled = cached_jit(fastmath={"contract"}, error_model="numpy")
_ROUNDING = 2e-15  # a correlation this near to ±1 is ±1; an angle would magnify the gap to 6e-8
_TURN = 2 * math.pi


@_compiled
def rectifier(
    k: Array, left: Array, right: Array, above: float, below: float, value: Array, slope: Array
) -> None:
    """f has slopes `above` and `below` 0. The numbers are each deviation and its reciprocal."""
    linear, bent = above * below, (above - below) ** 2
    for g in range(k.shape[0]):
        deviations, reciprocals = right[0, g], right[1, g]
        for i in range(k.shape[1]):
            row, out = k[g, i], value[g, i]
            scale, reciprocal = bent / _TURN * left[0, g, i], left[1, g, i]
            for j in range(len(row)):
                gap = max(1 - abs(row[j] * reciprocal * reciprocals[j]), 0.0)
                straight = linear + bent / 2 if row[j] > 0 else linear
                out[j] = straight * row[j] + scale * deviations[j] * angle_integral(gap)
            if slope.size:
                out = slope[g, i]
                for j in range(len(row)):
                    gap = 1 - abs(row[j] * reciprocal * reciprocals[j])
                    share = angle(gap if gap > _ROUNDING else 0.0) / _TURN
                    out[j] = linear + bent * (0.5 - share if row[j] > 0 else share)


@_compiled
def erf_mixture(
    k: Array, left: Array, right: Array, weights: Array, value: Array, slope: Array
) -> None:
    """f is the sum of weights[s] erf(c_s u).

    With n terms and variance q, number s is c_s sqrt(2 e) and number n + s is e = 1/(1 + 2 c_s² q).
    """
    n = len(weights)
    value[:] = 0.0
    slope[:] = 0.0
    for g in range(k.shape[0]):
        for i in range(k.shape[1]):
            row = k[g, i]
            for s in range(n):
                factor, rest = left[s, g, i], left[n + s, g, i]
                for t in range(n):
                    factors, rests = right[t, g], right[n + t, g]
                    weight, out = weights[s] * weights[t] * 2 / math.pi, value[g, i]
                    for j in range(len(row)):
                        out[j] += weight * arcsine(min(max(row[j] * factor * factors[j], -1), 1))
                    if slope.size:
                        out = slope[g, i]
                        for j in range(len(row)):
                            both = factor * factors[j]
                            floor = rest + rests[j] - rest * rests[j]  # reached at correlation ±1
                            out[j] += (
                                weight * both / math.sqrt(max(1 - (row[j] * both) ** 2, floor))
                            )


@_compiled
def gelu(k: Array, left: Array, right: Array, value: Array, slope: Array) -> None:
    """The one number is the variance."""
    for g in range(k.shape[0]):
        variances = right[0, g]
        for i in range(k.shape[1]):
            row, out, q = k[g, i], value[g, i], left[0, g, i]
            for j in range(len(row)):
                c, r = row[j], variances[j]
                both, square = (1 + q) * (1 + r), 1 + q + r + max(q * r - c * c, 0.0)
                turn = arcsine(min(max(c / math.sqrt(both), -1), 1))
                curved = (c * c + q * r * square) / (both * math.sqrt(square))
                out[j] = c / 4 + (curved + c * turn) / _TURN
            if slope.size:
                out = slope[g, i]
                for j in range(len(row)):
                    c, r = row[j], variances[j]
                    both, square = (1 + q) * (1 + r), 1 + q + r + max(q * r - c * c, 0.0)
                    turn = arcsine(min(max(c / math.sqrt(both), -1), 1))
                    curved = (1 / square + (2 + q + r) / both) * c / math.sqrt(square)
                    out[j] = 0.25 + (curved + turn) / _TURN


@_compiled
def power_series(correlation: Array, left: Array, right: Array, value: Array) -> None:
    """The sum over n of left[n] right[n] correlation^n, as far as the powers matter."""
    for g in range(correlation.shape[0]):
        for i in range(correlation.shape[1]):
            row, out = correlation[g, i], value[g, i]
            terms, largest = min(len(left), len(right)), np.abs(row).max()
            if largest < 1:
                terms = int(min(terms, 2 - 36 / math.log(max(largest, 1e-300))))
            out[:] = 0.0
            for n in range(terms - 1, -1, -1):
                coefficient, coefficients = left[n, g, i], right[n, g]
                for j in range(len(row)):
                    out[j] = out[j] * row[j] + coefficient * coefficients[j]


@_compiled
def hermite_coefficients(z: Array, weighted: Array, norms: Array, out: Array) -> int:
    """Write out[n, i] = sum of weighted[i] h_n(z[i]) over orthonormal Hermite polynomials h_n.

    A column stops once its squares add up to norms[i]. Returns the length of the longest.
    """
    longest = 1
    for i in range(len(z)):
        points, current, previous = z[i], weighted[i].copy(), np.zeros(z.shape[1])
        missing = norms[i]
        for n in range(len(out)):
            out[n, i] = _advance(points, current, previous, n)
            current, previous = previous, current
            missing -= out[n, i] ** 2
            longest = max(longest, n + 1)
            if missing <= 1e-12 * norms[i]:
                break
    return longest


@cached_jit(fastmath={"contract", "reassoc"})
def _advance(z: Array, current: Array, previous: Array, n: int) -> float:
    """Sum `current`, and overwrite `previous` with the next term of the recurrence."""
    total, forward, back = 0.0, 1 / math.sqrt(n + 1), math.sqrt(n / (n + 1))
    for j in range(len(z)):
        total += current[j]
        previous[j] = forward * z[j] * current[j] - back * previous[j]
    return total


@_compiled
def gather(k: Array, taps: Array, weights: Array, start: float, out: Array) -> None:
    """out[p] = start + the sum over t of weights[t] k[taps[t, p]]. A tap of -1 reads zeros."""
    for p in range(len(out)):
        row = out[p]
        row[:] = start
        for t in range(len(taps)):
            if taps[t, p] >= 0:
                source, weight = k[taps[t, p]], weights[t]
                for j in range(len(row)):
                    row[j] += weight * source[j]


@_compiled
def gather_pairs(
    k: Array, taps: Array, runs: Array, weights: Array, start: float, out: Array
) -> None:
    """`gather` on both positions of k[p, a, q, b].

    Each run is (tap, first q written, first q read, length). weights[t] runs over (q, b), and is 0
    where the tap reads padding.
    """
    rows, columns = out.shape[1], out.shape[3]
    source, target, factors = k.reshape(-1), out.reshape(-1), weights.reshape(-1)
    read_width, width = k.shape[2] * columns, out.shape[2] * columns
    for p in range(len(out)):
        for a in range(rows):
            first = (p * rows + a) * width
            target[first : first + width] = start
            for r in range(len(runs)):
                t = runs[r, 0]
                if taps[t, p] >= 0:
                    # Unsigned offsets spare the test for a negative index, which stops vectors.
                    to = uint64(first + runs[r, 1] * columns)
                    at = uint64((taps[t, p] * rows + a) * read_width + runs[r, 2] * columns)
                    by = uint64(t * width + runs[r, 1] * columns)
                    for j in range(uint64(runs[r, 3] * columns)):
                        target[to + j] += factors[by + j] * source[at + j]
