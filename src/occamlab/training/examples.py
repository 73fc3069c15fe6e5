"""What the loop reads its batches from, and the order in which it reads them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from occamlab._core.fingerprints import fingerprint
from occamlab._core.seeds import generator


class Examples(Protocol):
    """Numbered inputs with class indices, one for each input or for each of its positions."""

    def __len__(self) -> int: ...

    def take(
        self, rows: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """New arrays of inputs and labels. `rng` comes with training batches, which may vary."""

    def fingerprint(self) -> str: ...


@dataclass(frozen=True)
class Arrays:
    """Examples that are all in memory."""

    x: np.ndarray
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def take(
        self, rows: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(self.x)[rows], np.asarray(self.y)[rows]

    def fingerprint(self) -> str:
        return fingerprint(np.asarray(self.x), np.asarray(self.y))


@dataclass(frozen=True)
class Subset:
    """Some `rows` of other examples."""

    whole: Examples
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def take(
        self, rows: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.whole.take(self.rows[rows], rng)

    def fingerprint(self) -> str:
        return fingerprint(self.whole.fingerprint(), self.rows)


def batch_count(rows: int, batch_size: int) -> int:
    """Batches in one pass. A last row on its own joins the batch before, for BatchNorm's sake.

    >>> [batch_count(rows, 4) for rows in (1, 8, 9, 10)]
    [1, 2, 2, 3]
    """
    return max(1, rows // batch_size + (rows % batch_size > 1))


def in_batches(rows: np.ndarray, batch_size: int) -> list[np.ndarray]:
    return np.split(rows, batch_size * np.arange(1, batch_count(len(rows), batch_size)))


def epoch_batches(rows: int, batch_size: int, seed: int, epoch: int) -> list[np.ndarray]:
    return in_batches(generator(seed, 1, epoch).permutation(rows), batch_size)


def spread_rows(rows: int, most: int | None) -> np.ndarray:
    """Up to `most` rows, evenly spaced, since a source may be sorted by class."""
    count = rows if most is None else min(rows, most)
    return np.arange(count) * rows // count
