"""Prime implicants, and the set-cover problem that they pose.

A clause is a subcube: a mask of the variables that it leaves `free`, and its lowest `corner`. It
is prime if it avoids the forbidden inputs and would not with a literal dropped. Every measure is
minimised by a formula of primes, since dropping a literal never raises a cost.
"""

from typing import NamedTuple

import numpy as np

from occamlab._simd.bitsets import add, has, lowest_bit, popcount
from occamlab._simd.caching import cached_jit

# For each of the low six bits of an input, the places in a word where that bit is 0.
_CLEAR = np.array([sum(1 << i for i in range(64) if not i >> bit & 1) for bit in range(6)])


class Cover(NamedTuple):
    """Choose columns (clauses) of least total cost that cover the needed rows (inputs)."""

    needed: np.ndarray
    rows_of: np.ndarray  # a bitset for each column
    columns_of: np.ndarray  # a bitset for each row
    costs: np.ndarray
    corners: np.ndarray
    frees: np.ndarray


@cached_jit
def pose(values: np.ndarray, label: int, per_literal: int, per_clause: int) -> Cover:
    """The problem of covering the inputs with this label, and none with the other."""
    size = len(values)
    n, words = lowest_bit(size), (size + 63) // 64
    needed, allowed = np.zeros(words, np.int64), np.zeros(words, np.int64)
    for row in range(size):
        needed[row >> 6] |= np.int64(values[row] == label) << (row & 63)
        allowed[row >> 6] |= np.int64(values[row] != 1 - label) << (row & 63)
    primes = _primes(needed, allowed, n)
    count = 0
    for bits in primes.flat:
        count += popcount(bits)
    rows_of = np.zeros((count, words), np.int64)
    columns_of = np.zeros((size, (count + 63) // 64), np.int64)
    costs, corners = np.empty(count, np.int64), np.empty(count, np.int64)
    frees = np.empty(count, np.int64)
    column = 0
    for free in range(size):
        for word in range(words):
            left = primes[free, word]
            while left:
                corner = 64 * word + lowest_bit(left)
                left &= left - 1
                corners[column], frees[column] = corner, free
                costs[column] = per_literal * (n - popcount(free)) + per_clause
                offset = free
                for _ in range(1 << popcount(free)):
                    if has(needed, corner | offset):
                        add(rows_of[column], corner | offset)
                        add(columns_of[corner | offset], column)
                    offset = (offset - 1) & free
                column += 1
    return Cover(needed, rows_of, columns_of, costs, corners, frees)


@cached_jit
def _primes(needed: np.ndarray, allowed: np.ndarray, n: int) -> np.ndarray:
    """For each mask of free variables, the corners of the primes that hold a needed input."""
    masks, words = 1 << n, len(needed)
    # Bit x of row `free` describes the subcube through x.
    fits, useful = np.zeros((masks, words), np.int64), np.zeros((masks, words), np.int64)
    for word in range(words):
        fits[0, word], useful[0, word] = allowed[word], needed[word]
    for free in range(1, masks - 1):  # the last would be the empty clause, which is not allowed
        bit, smaller = lowest_bit(free), free & (free - 1)
        for word in range(words):
            fits[free, word] = fits[smaller, word] & _across(fits, smaller, word, bit)
            useful[free, word] = useful[smaller, word] | _across(useful, smaller, word, bit)
    for free in range(masks):
        for word in range(words):
            primes = useful[free, word] & fits[free, word]
            for bit in range(n if primes else 0):
                if not free >> bit & 1:
                    primes &= ~fits[free | 1 << bit, word]
                elif bit < 6:
                    primes &= _CLEAR[bit]
                elif word >> (bit - 6) & 1:
                    primes = 0
            useful[free, word] = primes
    return useful


@cached_jit
def _across(sets: np.ndarray, row: int, word: int, bit: int) -> int:
    """A word of the set, with one bit of every member flipped."""
    if bit >= 6:
        return sets[row, word ^ 1 << (bit - 6)]
    bits, shift = sets[row, word], 1 << bit
    return (bits & _CLEAR[bit]) << shift | (bits >> shift) & _CLEAR[bit]
