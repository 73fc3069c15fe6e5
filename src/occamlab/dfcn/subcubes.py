"""Inclusion and exclusion over the subsets of a set of inputs.

A row of weights is true on a subcube. With s(g) the number of subcubes inside a set g, a set f has
the polynomial

    Q_f(z) = sum over the subsets g of f of (-1)^(|f| - |g|) z^s(g),

from which its probability follows at every width. Coefficients are listed from the constant up.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit

from occamlab._simd.caching import cached_jit

MAX_HALF, MAX_SHARED = 22, 16  # the subsets of so many inputs are listed


class Cut(NamedTuple):
    """A set cut along a variable. Both halves begin with the `shared` points that both hold."""

    low: tuple[int, ...]
    high: tuple[int, ...]
    shared: int

    @property
    def work(self) -> int:
        return (1 << len(self.low)) + (1 << len(self.high)) + (128 << self.shared)


def count_subcubes(inside: np.ndarray) -> int:
    """s(g), for the truth table of g."""
    fits = inside.astype(bool).reshape((2,) * (len(inside).bit_length() - 1))
    for axis in range(fits.ndim):
        fits = np.concatenate([fits, fits.all(axis, keepdims=True)], axis)
    return int(fits.sum())


def plan(points: list[int], n: int) -> Counter[Cut] | None:
    """The cheapest cut of each connected piece, or None if one is too large.

    A subcube lies within one piece, so the pieces' polynomials multiply.
    """
    chosen: Counter[Cut] = Counter()
    for piece in _pieces(set(points), n):
        cuts = [_cut(piece, 1 << variable) for variable in range(n)]
        cuts = [c for c in cuts if max(map(len, c[:2])) <= MAX_HALF and c.shared <= MAX_SHARED]
        if not cuts:
            return None
        chosen[min(cuts, key=lambda cut: cut.work)] += 1
    return chosen


def polynomial(chosen: Counter[Cut]) -> list[int]:
    """Q_f, for the plan of f."""
    product = np.ones(1, object)
    for cut in chosen.elements():
        product = np.convolve(product, np.array(_piece_polynomial(cut), object))
    return list(product)


def subset_polynomials(points: tuple[int, ...]) -> np.ndarray:
    """Q_h for every subset h of at most 16 points. Row h has bit i set if it holds point i."""
    sizes = _subcubes_inside(points)
    table = np.zeros((len(sizes), sizes[-1] + 1), np.int16)  # at most C(16, 8) in size
    table[np.arange(len(sizes)), sizes] = 1
    for bit in range(len(points)):
        pairs = table.reshape(-1, 2, table.shape[1] << bit)
        pairs[:, 1] -= pairs[:, 0]
    return table


def _pieces(points: set[int], n: int) -> list[set[int]]:
    """Each is moved to the origin, so that copies are computed once."""
    pieces = []
    while points:
        piece = [points.pop()]
        for point in piece:
            neighbors = points & {point ^ (1 << variable) for variable in range(n)}
            points -= neighbors
            piece.extend(neighbors)
        corner = min(piece)
        pieces.append({point ^ corner for point in piece})
    return pieces


def _cut(piece: set[int], bit: int) -> Cut:
    low = {point for point in piece if not point & bit}
    high = {point ^ bit for point in piece - low}
    both = sorted(low & high)
    return Cut((*both, *sorted(low - high)), (*both, *sorted(high - low)), len(both))


@lru_cache(maxsize=4096)
def _piece_polynomial(cut: Cut) -> tuple[int, ...]:
    """Q_f is also the sum of (z - 1)^|S| over the sets S of subcubes whose union is f.

    Those that cross the cut cover some h of the shared points, and each half must then cover the
    rest of itself. So 2^32 subsets of five variables' inputs become 2^16 triple products.
    """
    crossing = subset_polynomials(cut.low[: cut.shared])
    low, high = (_completions(half, cut.shared) for half in cut[:2])
    return tuple(_sum_of_products(crossing, low, high).tolist())


def _completions(points: tuple[int, ...], shared: int) -> np.ndarray:
    """For each subset h of the shared points, the terms of the half's Q whose g holds h."""
    table = _signed_histograms(_subcubes_inside(points), shared)
    for bit in range(shared):
        pairs = table.reshape(-1, 2, table.shape[1] << bit)
        pairs[:, 0] += pairs[:, 1]
    return table


def _subcubes_inside(points: tuple[int, ...]) -> np.ndarray:
    """s(g) for every subset g of the points."""
    sizes = np.zeros(1 << len(points), np.uint8)  # 22 points hold fewer than 128 subcubes
    # Each subcube, named by its lowest corner and its free variables, maps to its points' bits.
    level = {(point, 0): 1 << place for place, point in enumerate(points)}
    bits = [1 << variable for variable in range(max(points, default=0).bit_length())]
    while level:
        sizes[list(level.values())] = 1
        level = {
            (corner, free | bit): members | level[corner | bit, free]
            for (corner, free), members in level.items()
            for bit in bits
            if bit > free and not corner & bit and (corner | bit, free) in level
        }
    _add_subsets(sizes)
    return sizes


@cached_jit
def _add_subsets(values: np.ndarray) -> None:
    step = 1
    while step < len(values):
        for start in range(0, len(values), 2 * step):
            for place in range(start, start + step):
                values[place + step] += values[place]
        step *= 2


@cached_jit
def _signed_histograms(sizes: np.ndarray, shared: int) -> np.ndarray:
    table = np.zeros((1 << shared, int(sizes[-1]) + 1), np.int32)
    for subset in range(len(sizes)):
        missing = (len(sizes) - 1) ^ subset
        for shift in (16, 8, 4, 2, 1):
            missing ^= missing >> shift
        table[subset & (len(table) - 1), sizes[subset]] += 1 - 2 * (missing & 1)
    return table


@cached_jit
def _sum_of_products(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Of three polynomials a row. Within the limits, no sum passes 2^54."""
    pair = np.empty(second.shape[1] + third.shape[1] - 1, np.int64)
    total = np.zeros(first.shape[1] + len(pair) - 1, np.int64)
    for row in range(len(first)):
        pair[:] = 0
        _add_product(second[row], third[row], pair)
        _add_product(first[row], pair, total)
    return total


@njit(inline="always")
def _add_product(sparse: np.ndarray, dense: np.ndarray, total: np.ndarray) -> None:
    for power in range(len(sparse)):
        if sparse[power]:
            factor, shifted = np.int64(sparse[power]), total[power:]
            for place in range(len(dense)):
                shifted[place] += factor * dense[place]
