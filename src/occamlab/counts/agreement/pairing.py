"""Two samplers' counts of the same functions, side by side and by replicate group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from occamlab._core.estimate import Estimate
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.replicates import GROUPS

MOST_FUNCTIONS = 10_000  # from each sampler
RESAMPLES = 100


@dataclass(frozen=True)
class Side:
    """One sampler's counts, of shape (functions, groups), and all its draws in each group.

    Every function that it drew `complete_from` times or more is in the table.
    """

    by_group: np.ndarray
    draws: np.ndarray
    complete_from: int

    @property
    def counts(self) -> np.ndarray:
        return self.by_group.sum(axis=1)

    @property
    def total(self) -> int:
        return int(self.draws.sum())

    @property
    def probabilities(self) -> np.ndarray:
        return self.counts / self.total

    def halves(self) -> tuple["Side", "Side"]:
        """Two independent samples, of alternate groups."""
        masks = np.zeros((2, GROUPS), np.int64)
        filled = np.flatnonzero(self.draws)
        masks[0, filled[::2]] = masks[1, filled[1::2]] = 1
        first, second = (
            replace(self, by_group=self.by_group * mask, draws=self.draws * mask) for mask in masks
        )
        return first, second


@dataclass(frozen=True)
class Pairing:
    """The functions that either sampler drew more than once, as packed `words`."""

    words: np.ndarray
    first: Side
    second: Side
    sources: tuple[FunctionCounts, FunctionCounts]

    def estimate(
        self, value: float, stderr: float, method: str, warning: str | None = None
    ) -> Estimate:
        for counts in self.sources:
            estimate = counts.estimate(value, stderr, method, warning)
            warning = estimate.warning
        return estimate


def pair(first: FunctionCounts, second: FunctionCounts) -> Pairing:
    frequent = [counts.frequent(2, MOST_FUNCTIONS) for counts in (first, second)]
    words = np.concatenate([words for words, _ in frequent])
    keys, rows = np.unique(_keys(words), return_index=True)
    sides = [
        Side(
            _look_up(counts, keys),
            counts.group_totals,
            int(table[-1].sum()) + 1 if len(table) == MOST_FUNCTIONS else 2,
        )
        for counts, (_, table) in zip((first, second), frequent, strict=True)
    ]
    return Pairing(words[rows], sides[0], sides[1], (first, second))


def resampled(side: Side, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, int]]:
    """Bootstrap counts and totals. A rank or a quantile is too rough for the jackknife."""
    filled = np.flatnonzero(side.draws)
    table = side.by_group[:, filled].astype(float)
    for weights in rng.multinomial(len(filled), np.full(len(filled), 1 / len(filled)), RESAMPLES):
        yield table @ weights, int(side.draws[filled] @ weights)


def _keys(words: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(words).view(f"V{8 * words.shape[1]}").ravel()


def _look_up(counts: FunctionCounts, keys: np.ndarray) -> np.ndarray:
    table = np.zeros((len(keys), GROUPS), np.int64)
    for shard in counts.tallies if len(keys) else ():
        theirs = _keys(shard.words)
        places = np.searchsorted(keys, theirs) % len(keys)
        found = keys[places] == theirs
        table[places[found], shard.groups[found]] = shard.counts[found]
    return table
