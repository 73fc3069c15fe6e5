"""Counting packed functions in time and memory proportional to their number."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from occamlab._simd.caching import cached_jit
from occamlab._simd.interrupts import plain_interrupts
from occamlab.counts.replicates import GROUPS
from occamlab.counts.running.progress import expect_growth

SHARD_BITS = 5
SHARDS = 1 << SHARD_BITS
_BATCH_ROWS = 1 << 16  # sorts within the processor's cache


class Tally(NamedTuple):
    """One row per function and replicate group, in order of (hash, function, group).

    That order depends on the content alone, so equal counts are equal arrays.
    """

    words: np.ndarray
    groups: np.ndarray
    counts: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.counts)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self)

    def select(self, rows: slice | np.ndarray) -> "Tally":
        return Tally(*(column[rows] for column in self))

    def function_starts(self) -> np.ndarray:
        """The first row of each distinct function."""
        return _function_starts(self.words)

    def function_totals(self, starts: np.ndarray) -> np.ndarray:
        return np.add.reduceat(self.counts, starts) if self.rows else self.counts

    def group_sums(self) -> np.ndarray:
        return np.bincount(self.groups, self.counts, minlength=GROUPS)

    def by_group(self, starts: np.ndarray) -> np.ndarray:
        """The counts, of shape (functions, groups), of the functions that begin at `starts`."""
        return _by_group(*self, starts)


def tally(words: np.ndarray, groups: np.ndarray, counts: np.ndarray | None = None) -> Tally:
    """Sort rows and add up the repeats."""
    counts = np.ones(len(words), np.int64) if counts is None else counts
    with plain_interrupts():
        return Tally(*_sort_and_add(np.ascontiguousarray(words), groups, counts))


def combine(parts: Sequence[Tally]) -> Tally:
    """The sum of one or more tallies."""
    filled = [part for part in parts if part.rows] or parts[:1]
    return filled[0] if len(filled) == 1 else tally(*concatenate(filled))


def concatenate(parts: Sequence[Tally]) -> Tally:
    return Tally(*map(np.concatenate, zip(*parts, strict=True)))


def empty_tally(words: int) -> Tally:
    return Tally(np.empty((0, words), np.uint64), np.empty(0, np.uint8), np.empty(0, np.int64))


def row_bytes(words: int) -> int:
    return 8 * words + 9


def hash_of(function: np.ndarray) -> int:
    return int(row_hashes(function[None])[0])


def shard_of(function: np.ndarray) -> int:
    return hash_of(function) >> (64 - SHARD_BITS)


def accumulate(words: int, tallies: Iterable[Tally]) -> tuple[Tally, ...]:
    """The sum of any number of tallies, in shards."""
    accumulator = Accumulator(words)
    for addition in tallies:
        accumulator.add(addition)
        expect_growth(accumulator.nbytes)
    return accumulator.finish()


class Accumulator:
    """Adds up tallies into shards by hash, so that no step copies more than one shard."""

    def __init__(self, words: int) -> None:
        self._row_bytes = row_bytes(words)
        self._shards = [[empty_tally(words)] for _ in range(SHARDS)]
        self._waiting_in_shard = [0] * SHARDS
        self._batch: list[Tally] = []
        self._batch_rows = 0

    @property
    def nbytes(self) -> int:
        compacted = sum(parts[0].rows for parts in self._shards)
        return (compacted + sum(self._waiting_in_shard) + self._batch_rows) * self._row_bytes

    def add(self, addition: Tally) -> None:
        self._batch.append(addition)
        self._batch_rows += addition.rows
        if self._batch_rows >= _BATCH_ROWS:
            self._deal_batch()

    def finish(self) -> tuple[Tally, ...]:
        self._deal_batch()
        for shard in range(SHARDS):
            self._compact(shard)
        return tuple(parts[0] for parts in self._shards)

    def _deal_batch(self) -> None:
        if not self._batch:
            return
        batch = combine(self._batch)
        self._batch, self._batch_rows = [], 0
        shard_numbers = row_hashes(batch.words) >> np.uint64(64 - SHARD_BITS)
        edges = np.searchsorted(shard_numbers, np.arange(SHARDS + 1, dtype=np.uint64)).tolist()
        for shard, (start, stop) in enumerate(pairwise(edges)):
            if start == stop:
                continue
            parts = self._shards[shard]
            parts.append(Tally(*(column[start:stop].copy() for column in batch)))
            self._waiting_in_shard[shard] += stop - start
            # Waiting for a multiple of the shard's size keeps the cost per row constant.
            if self._waiting_in_shard[shard] > 2 * parts[0].rows + _BATCH_ROWS // 4:
                self._compact(shard)

    def _compact(self, shard: int) -> None:
        self._shards[shard] = [combine(self._shards[shard])]
        self._waiting_in_shard[shard] = 0


@cached_jit
def row_hashes(words: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        mixed = np.uint64(0x9E3779B97F4A7C15)
        for word in range(words.shape[1]):
            mixed ^= words[row, word]
            mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            mixed ^= mixed >> np.uint64(31)
        hashes[row] = mixed
    return hashes


@njit(inline="always")
def _compare_functions(words: np.ndarray, left: int, right: int) -> int:
    for word in range(words.shape[1]):
        if words[left, word] != words[right, word]:
            return -1 if words[left, word] < words[right, word] else 1
    return 0


@cached_jit
def _sort_and_add(
    words: np.ndarray, groups: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort on the hash, with buckets that span the range of the hashes present.

    Hashes are uniform, so that leaves about one function a bucket for the insertion sort.
    """
    rows = len(words)
    hashes = row_hashes(words)
    bits = 1
    while (1 << bits) < rows:
        bits += 1
    lowest = hashes.min() if rows else np.uint64(0)
    span = hashes.max() - lowest if rows else np.uint64(0)
    shift = np.uint64(0)
    while span >> shift >> np.uint64(bits):
        shift += np.uint64(1)
    offsets = np.zeros((1 << bits) + 1, np.int64)
    for row in range(rows):
        offsets[np.int64((hashes[row] - lowest) >> shift) + 1] += 1
    for bucket in range(1 << bits):
        offsets[bucket + 1] += offsets[bucket]
    order = np.empty(rows, np.int64)
    for row in range(rows):
        home = (hashes[row] - lowest) >> shift
        order[offsets[home]] = row
        offsets[home] += 1

    sums = np.empty(rows, np.int64)
    kept = 0  # order[:kept] is sorted and free of repeats
    for position in range(rows):
        row = order[position]
        place, relation = kept, 1
        while place > 0:
            other = order[place - 1]
            if hashes[row] != hashes[other]:
                relation = -1 if hashes[row] < hashes[other] else 1
            else:
                relation = _compare_functions(words, row, other)
                if relation == 0:
                    relation = int(groups[row] > groups[other]) - int(groups[row] < groups[other])
            if relation >= 0:
                break
            place -= 1
        if relation == 0:
            sums[place - 1] += counts[row]
            continue
        for moved in range(kept, place, -1):
            order[moved], sums[moved] = order[moved - 1], sums[moved - 1]
        order[place], sums[place] = row, counts[row]
        kept += 1

    sorted_words = np.empty((kept, words.shape[1]), np.uint64)
    sorted_groups = np.empty(kept, np.uint8)
    for place in range(kept):
        sorted_groups[place] = groups[order[place]]
        for word in range(words.shape[1]):
            sorted_words[place, word] = words[order[place], word]
    return sorted_words, sorted_groups, sums[:kept].copy()


@cached_jit
def in_order(words: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the rows are in a tally's order, with no repeats."""
    hashes = row_hashes(words)
    for row in range(1, len(words)):
        if hashes[row] < hashes[row - 1]:
            return False
        if hashes[row] == hashes[row - 1]:
            relation = _compare_functions(words, row, row - 1)
            if relation < 0 or (relation == 0 and groups[row] <= groups[row - 1]):
                return False
    return True


@cached_jit
def _function_starts(words: np.ndarray) -> np.ndarray:
    starts = np.empty(len(words), np.int64)
    found = 0
    for row in range(len(words)):
        if row == 0 or _compare_functions(words, row, row - 1) != 0:
            starts[found] = row
            found += 1
    return starts[:found]


@cached_jit
def _by_group(
    words: np.ndarray, groups: np.ndarray, counts: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    table = np.zeros((len(starts), GROUPS), np.int64)
    for function in range(len(starts)):
        row = starts[function]
        while row < len(words) and _compare_functions(words, row, starts[function]) == 0:
            table[function, groups[row]] = counts[row]
            row += 1
    return table
