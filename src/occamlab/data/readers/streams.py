"""Keeping rows of a source that can only be iterated, which may be sorted or have no end."""

import pickle
import sqlite3
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from occamlab.counts.running.progress import progress
from occamlab.data.readers.items import Item

_FEWEST_JUDGED = 2000  # labels, to tell whether a stream is sorted
_ALWAYS_FINISHED, _TAKEN_AS_ENDLESS = 100_000, 2_000_000  # rows
_STRETCHES, _SORTED_BELOW = 8, 1e-3


class KeptRows:
    """Up to `capacity` rows, in a temporary file: a uniform sample of those that were read.

    Reading stops early if there is no room for more and the labels so far come in no order.

    Attributes:
        total: How many rows the stream has, if that is known.
    """

    def __init__(self, rows: Iterator[Item], length: int | None, capacity: int, seed: int) -> None:
        self._file = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._file.close)
        self._file.execute("CREATE TABLE kept (place INTEGER PRIMARY KEY, row BLOB)")
        self.labels: list[Any] = []
        self.positions: list[int] = []
        self.read, self.total = 0, length
        rng, enough = np.random.default_rng(seed), max(capacity, _FEWEST_JUDGED)
        judged: list[Any] = []
        must_finish = length is not None and length <= _ALWAYS_FINISHED
        with progress("Reading data", length) as advance:
            for row in rows:
                if self.read == enough and not must_finish and not _is_ordered(judged):
                    break
                if self.read == max(length or 0, enough, _TAKEN_AS_ENDLESS):
                    break
                place = self.read if self.read < capacity else int(rng.integers(self.read + 1))
                if place < capacity:
                    self._keep(place, row)
                if self.read < enough:
                    judged.append(row.label)
                self.read += 1
                advance(1)
            else:
                self.total = self.read
        if self.total is not None and self.total < self.read:  # its length was that of an epoch
            self.total = None

    def __len__(self) -> int:
        return len(self.labels)

    def row(self, number: int) -> Item:
        found = self._file.execute("SELECT row FROM kept WHERE place = ?", (number,)).fetchone()
        return pickle.loads(found[0])

    def _keep(self, place: int, row: Item) -> None:
        self._file.execute("REPLACE INTO kept VALUES (?, ?)", (place, pickle.dumps(row)))
        self.labels[place : place + 1], self.positions[place : place + 1] = [row.label], [self.read]


def _is_ordered(labels: list[Any]) -> bool:
    """Whether later rows may differ: the labels drift along the stream, or are all alike."""
    from scipy.stats import kruskal  # slow to import

    ranks = np.unique(np.asarray(labels), axis=0, return_inverse=True)[1].ravel()
    return not ranks.any() or kruskal(*np.array_split(ranks, _STRETCHES)).pvalue < _SORTED_BELOW
