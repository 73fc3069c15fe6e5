"""Adding up tallies that need not fit in memory.

Every source is sorted by hash, so their sum can be read off in that order, a block at a time.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Protocol

import numpy as np

from occamlab.counts.tally import (
    Tally,
    combine,
    concatenate,
    empty_tally,
    hash_of,
    row_bytes,
    row_hashes,
    shard_of,
)

STEP_BYTES = 1 << 21  # sorts within the processor's cache
_SMALLEST_SHARE = 1 / 32  # of a step, for each of many sources


class SortedRows(Protocol):
    def blocks(self, rows: int) -> Iterable[Tally]:
        """All its rows in order, at most `rows` at a time."""

    def find(self, function: np.ndarray) -> Tally:
        """The rows of one function."""


@dataclass(frozen=True)
class InMemory:
    """An accumulator's shards, as a source."""

    shards: Sequence[Tally]

    def blocks(self, rows: int) -> Iterator[Tally]:
        return in_blocks(self.shards, rows)

    def find(self, function: np.ndarray) -> Tally:
        return rows_of(function, self.shards[shard_of(function)])


@dataclass(frozen=True)
class Pooled:
    """The sum of sources. Each pass over it reads them again, in blocks of whole functions."""

    sources: tuple[SortedRows, ...]
    words: int
    memory: int

    def __iter__(self) -> Iterator[Tally]:
        share = max(1 / len(self.sources), _SMALLEST_SHARE)
        step = min(STEP_BYTES, self.memory // 20)
        rows = max(1, int(share * step) // row_bytes(self.words))
        cursors = [_Cursor(source, rows, self.words) for source in self.sources]
        while cursors:
            for cursor in cursors:
                cursor.refill()
            # Below this hash, no source has anything left to read.
            limit = min((c.last_hash for c in cursors if not c.exhausted), default=None)
            block = combine([cursor.take_below(limit) for cursor in cursors])
            cursors = [c for c in cursors if c.held.rows or not c.exhausted]
            if block.rows:
                yield block


class _Cursor:
    def __init__(self, source: SortedRows, rows: int, words: int) -> None:
        self._blocks, self._rows = iter(source.blocks(rows)), rows
        self.held = empty_tally(words)
        self.exhausted = False

    @property
    def last_hash(self) -> int:
        return hash_of(self.held.words[-1])

    def refill(self) -> None:
        """Hold enough rows, and more than one hash, so that every step makes progress."""
        while not self.exhausted and (
            self.held.rows <= self._rows // 2 or hash_of(self.held.words[0]) == self.last_hash
        ):
            if (block := next(self._blocks, None)) is None:
                self.exhausted = True
            else:
                self.held = concatenate([self.held, block])

    def take_below(self, limit: int | None) -> Tally:
        held = self.held
        cut = held.rows if limit is None else row_hashes(held.words).searchsorted(np.uint64(limit))
        self.held = held.select(slice(cut, None))
        return held.select(slice(cut))


def in_blocks(tallies: Iterable[Tally], rows: int) -> Iterator[Tally]:
    """Views of at most this many rows, which may cut through a function."""
    for tally in tallies:
        yield from (tally.select(slice(at, at + rows)) for at in range(0, tally.rows, rows))


def rows_of(function: np.ndarray, tally: Tally) -> Tally:
    return tally.select((tally.words == function).all(axis=1))


def digest(tallies: Iterable[Tally]) -> list[bytes]:
    """Equal for streams of blocks that hold the same rows, however they are cut."""
    columns = [sha256() for _ in Tally._fields]
    for block in tallies:
        for column, values in zip(columns, block, strict=True):
            column.update(np.ascontiguousarray(values).data)
    return [column.digest() for column in columns]
