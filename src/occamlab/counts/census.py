"""What one pass over all the rows of some counts finds out."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from occamlab.counts.replicates import GROUPS
from occamlab.counts.tally import Tally


class Census(NamedTuple):
    group_totals: np.ndarray
    spectrum: tuple[np.ndarray, np.ndarray]
    lone_by_group: np.ndarray  # draws of the functions that were seen once
    pairs: float  # of independent draws, among the functions that were seen twice


def take_census(tallies: Iterable[Tally], *, shared_bodies: bool) -> Census:
    """Where draws share bodies, a function is seen once in each replicate group that has it."""
    functions_with: Counter[int] = Counter()
    group_totals, lone_by_group, pairs = np.zeros(GROUPS), np.zeros(GROUPS), 0.0
    for block in tallies:
        starts = block.function_starts()
        totals = block.function_totals(starts)
        values, repeats = np.unique(totals, return_counts=True)
        functions_with.update(dict(zip(values.tolist(), repeats.tolist(), strict=True)))
        seen = np.diff(starts, append=block.rows) if shared_bodies else totals
        lone, twice = starts[seen == 1], starts[seen == 2]
        pairs += (
            float(block.counts[twice] @ block.counts[twice + 1]) if shared_bodies else len(twice)
        )
        lone_by_group += np.bincount(block.groups[lone], block.counts[lone], minlength=GROUPS)
        group_totals += group_sums(block)
    ranked = np.array(sorted(functions_with.items(), reverse=True), np.int64).reshape(-1, 2)
    return Census(group_totals.astype(np.int64), (ranked[:, 0], ranked[:, 1]), lone_by_group, pairs)


def group_sums(tally: Tally) -> np.ndarray:
    return np.bincount(tally.groups, tally.counts, minlength=GROUPS)
