"""What each run is given, and what it hands back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from occamlab._core.arguments import numeric_array, whole_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.counts.space import as_labels
from occamlab.training.ensembles.schedule import Schedule, new_schedule

STOPPED, OUT_OF_STEPS, DIVERGED = range(3)
_TRAINING_STREAM = 7  # keeps a run's key apart from those of the prior's chunks


class Job(NamedTuple):
    """One run: its training set with labels, its batches, and the source of its weights."""

    train: np.ndarray
    labels: np.ndarray
    schedule: Schedule
    rng: np.random.Generator


class Finish(NamedTuple):
    """Why a run ended, after how many updates, and its outputs (m, outputs) on all of x."""

    ending: int
    steps: int
    outputs: np.ndarray


class Trainer(Protocol):
    """A way of carrying out jobs. Threads call `train` at once."""

    method: str

    @property
    def chunk_size(self) -> int:
        """Jobs in a call. It does not depend on workers, timing or the number of runs."""

    def train(self, jobs: list[Job]) -> list[Finish]: ...


@dataclass(frozen=True)
class Plan:
    """A range of runs. Labels and training sets have one row for all, or a row for each."""

    seed: int
    numbers: range
    labels: np.ndarray
    train_size: int
    train_indices: np.ndarray | None

    def chunks(self, size: int) -> Iterator["Plan"]:
        def rows(table: np.ndarray, first: int) -> np.ndarray:
            return table if len(table) == 1 else table[first : first + size]

        for first in range(0, len(self.numbers), size):
            given = None if self.train_indices is None else rows(self.train_indices, first)
            numbers = self.numbers[first : first + size]
            yield replace(
                self, numbers=numbers, labels=rows(self.labels, first), train_indices=given
            )

    def jobs(self) -> list[Job]:
        """A job depends on the seed and the run's number alone, so every path gets the same."""
        jobs = []
        for row, number in enumerate(self.numbers):
            rng = generator(self.seed, _TRAINING_STREAM, number)
            labels = self.labels[row % len(self.labels)]
            if self.train_indices is None:
                train = np.sort(rng.choice(len(labels), self.train_size, replace=False))
            else:
                train = self.train_indices[row % len(self.train_indices)].astype(np.int64)
            schedule = new_schedule(rng, self.train_size)
            jobs.append(Job(train, labels[train].astype(np.int64), schedule, rng))
        return jobs


def make_plan(y: Any, m: int, runs: int, train_size: Any, train_indices: Any, seed: int) -> Plan:
    given = y if isinstance(y, str | list | tuple) else numeric_array("y", y)
    try:
        labels = as_labels(given)
    except InputError as error:
        raise InputError(f"y must hold a class index for each input. {error}") from None
    if labels.shape not in ((m,), (runs, m)):
        raise InputError(
            f"y needs a label for each of the {m:,} inputs, or a row of them for each of the "
            f"{runs:,} runs; its shape is {labels.shape}."
        )
    if (train_size is None) == (train_indices is None):
        raise InputError(
            "Give either train_size, for a fresh training set in each run, or train_indices."
        )
    if train_indices is None:
        size, indices = whole_number("train_size", train_size, 1, m), None
    else:
        indices = _checked_indices(train_indices, m, runs)
        size = indices.shape[1]
    return Plan(seed, range(runs), np.atleast_2d(labels), size, indices)


def _checked_indices(train_indices: Any, m: int, runs: int) -> np.ndarray:
    indices = numeric_array("train_indices", train_indices)
    if indices.size == 0:
        raise InputError("train_indices is empty: a run needs at least one example.")
    if indices.dtype.kind not in "iu":
        raise InputError(
            f"train_indices must hold row numbers of x, not {indices.dtype.name} values."
        )
    if indices.ndim != 1 and (indices.ndim != 2 or len(indices) != runs):
        raise InputError(
            f"train_indices must be one list, or one for each of the {runs:,} runs; its shape is "
            f"{indices.shape}."
        )
    if indices.min() < 0 or indices.max() >= m:
        raise InputError(
            f"train_indices run from {indices.min()} to {indices.max()}, but x has rows 0 to "
            f"{m - 1}."
        )
    if not np.diff(np.sort(indices)).all():
        raise InputError("train_indices names an input twice in one training set.")
    return np.atleast_2d(indices)
