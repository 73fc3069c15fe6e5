"""A target's truth table, split into the inputs that a learner sees and those it is tested on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from occamlab._core.arguments import index_list
from occamlab._core.errors import InputError
from occamlab.counts.boolean.truth_tables import DONT_CARE, read_table, variable_count
from occamlab.counts.space import Space
from occamlab.dfcn.moves import Examples

MAX_VARIABLES = 14


@dataclass(frozen=True, eq=False)
class Lesson:
    """`train` is sorted. An input whose value is unknown is in neither part."""

    table: np.ndarray
    train: np.ndarray

    @property
    def n(self) -> int:
        return variable_count(self.table)

    @cached_property
    def test(self) -> np.ndarray:
        held_out = self.table != DONT_CARE
        held_out[self.train] = False
        return np.flatnonzero(held_out)

    @cached_property
    def examples(self) -> Examples:
        size = len(self.train)
        bits = (self.train >> np.arange(self.n)[::-1, None]) & 1
        passes = np.stack([bits == 0, bits >= 0, bits == 1], axis=1)
        space = Space(size)
        allowed = space.pack(passes.reshape(3 * self.n, size)).reshape(self.n, 3, space.words)
        return Examples(allowed, space.pack(self.table[self.train][None])[0], size)

    def accuracies(self, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each row on the training and the test inputs; NaN where there are none."""
        right = tables == self.table
        with np.errstate(invalid="ignore"):
            train, test = (right[:, part].sum(1) / len(part) for part in (self.train, self.test))
        return train, test


def read_lesson(target: Any, train_indices: Any) -> Lesson:
    table = read_table(target, dont_cares=True, max_variables=MAX_VARIABLES)
    train = np.sort(index_list("train_indices", train_indices, len(table) - 1))
    if (unknown := train[table[train] == DONT_CARE]).size:
        raise InputError(f"train_indices holds {unknown[0]}, where the target has no value.")
    return Lesson(table, train)
