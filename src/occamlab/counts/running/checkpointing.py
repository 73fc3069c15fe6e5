"""Counting into a folder, so that a run can stop anywhere and outgrow its memory."""

import os
import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.files import DamagedFile, replacing
from occamlab._core.fingerprints import rows_fingerprint
from occamlab._core.text import without_paths
from occamlab.counts import spans
from occamlab.counts.budget import room_for_rows
from occamlab.counts.function_counts import FunctionCounts
from occamlab.counts.running.counting import tally_draws
from occamlab.counts.running.pool import AnyExecutor
from occamlab.counts.sampler import Sampler
from occamlab.counts.storage.folder import COUNTS, INPUTS, PLAN, RunFolder, SavedPart, open_files
from occamlab.counts.storage.loading import load_parts, scratch_folder
from occamlab.counts.storage.plan import RunPlan
from occamlab.counts.tally import Accumulator, Tally

_MOST_SECONDS = 30.0  # between checkpoints
_CHECKED_ROWS = 1 << 16


class Pace(NamedTuple):
    first_seconds: float = 1.0  # until the first checkpoint; the wait doubles
    small_parts: int = 16  # this many are merged into one, if they fit in memory together


def count_in_folder(
    sampler: Sampler,
    plan: RunPlan,
    inputs: np.ndarray,
    folder: str | os.PathLike[str] | None,
    *,
    memory: int,
    executor: AnyExecutor | None = None,
    pace: Pace | None = None,
) -> FunctionCounts:
    """Draw whatever the folder lacks of the plan. With no folder, a temporary one is used."""
    if folder is None:
        with scratch_folder() as scratch:
            counts = count_in_folder(
                sampler, plan, inputs, scratch, memory=memory, executor=executor, pace=pace
            )
            for held in open_files(counts.tallies):
                held.detach(None)
            return counts
    place = RunFolder(folder)
    plan = replace(plan, about=without_paths(plan.about), rows=rows_fingerprint(inputs))
    with place.locked():
        parts = _resume(place, plan)
        if place.plan() != plan:
            plan.write(place.path / PLAN)
        if not (place.path / INPUTS).exists():
            with replacing(place.path / INPUTS) as scratch_file, scratch_file.open("wb") as file:
                np.save(file, inputs, allow_pickle=False)
        missing = spans.without(plan.wanted(), _held(parts))
        writer = Writer(place, plan, parts, memory, pace or Pace())
        with closing(tally_draws(sampler, plan.seed, missing, executor, "Sampling")) as results:
            try:
                for draws, tally in results:
                    writer.add(draws, tally)
            except BaseException:  # Ctrl-C, or a cluster that has gone
                with suppress(InputError):
                    writer.rescue()
                raise
        return load_parts([writer.finish()], memory)


def _held(parts: list[SavedPart]) -> list[range]:
    return spans.united(span for part in parts for span in part.origin.draws)


def _resume(folder: RunFolder, plan: RunPlan) -> list[SavedPart]:
    """What the folder holds already, once it is known to be of this run and undamaged."""
    earlier = folder.plan() or plan  # the files name their own stream, though not their shard
    difference = earlier.difference(plan)
    if difference is None and earlier.shard != plan.shard:
        difference = "it is shard {}/{}, not {}/{}".format(*earlier.shard, *plan.shard)
    if difference:
        raise InputError(
            f"{folder.path} holds another run: {difference}. It is left as it was. Repeat that "
            "run's options to resume it, or choose another folder."
        )
    try:
        parts = folder.parts(plan)
        for part in parts:
            for _ in part.open().blocks(max(1, _CHECKED_ROWS // plan.space.words)):
                pass
    except DamagedFile as error:
        raise InputError(
            f"{error} If that file is deleted, the same command draws its share again."
        ) from error
    if (held := _held(parts)) and held[-1].stop > plan.samples:
        raise InputError(
            f"{folder.path} has reached {held[-1].stop:,} samples already, and counts cannot be "
            f"cut back to {plan.samples:,}. Ask for at least that many, or choose another folder."
        )
    if spans.without(held, plan.wanted()):
        raise InputError(
            f"{folder.path} holds draws of another shard. Give that run's shard, or none."
        )
    folder.keep_only(parts)
    return parts


class Writer:
    """Writes only what is new since the last checkpoint, so that none costs more than the first."""

    def __init__(
        self, folder: RunFolder, plan: RunPlan, parts: list[SavedPart], memory: int, pace: Pace
    ) -> None:
        self._folder, self._plan, self._parts, self._memory = folder, plan, parts, memory
        self._accumulator = Accumulator(plan.space.words)
        self._draws: list[range] = []
        self._wait, self._small_parts = pace
        self._due = time.monotonic() + self._wait
        self._between_steps = True

    def add(self, draws: range, tally: Tally) -> None:
        self._between_steps = False
        self._accumulator.add(tally)
        self._draws.append(draws)
        if time.monotonic() >= self._due or self._accumulator.nbytes > room_for_rows(self._memory):
            self._checkpoint()
            self._merge_small_parts()
            self._wait = min(2 * self._wait, _MOST_SECONDS)
            self._due = time.monotonic() + self._wait
        self._between_steps = True

    def rescue(self) -> None:
        # Interrupted inside `add`, the counts might not match the list of draws.
        if self._between_steps and self._draws:
            self._checkpoint()

    def finish(self) -> SavedPart:
        """Leave all the counts in one file."""
        if self._draws or not self._parts:
            self._checkpoint()
        if len(self._parts) > 1:
            self._merge(self._parts)
        return self._folder.settle(self._parts[0])

    def _checkpoint(self) -> None:
        self._folder.require_lock()
        origin = self._plan.origin(self._draws)
        path = self._folder.part_path(origin)
        FunctionCounts(self._plan.space, origin, self._accumulator.finish()).save(path)
        self._parts.append(SavedPart.at(path))
        self._accumulator, self._draws = Accumulator(self._plan.space.words), []

    def _merge_small_parts(self) -> None:
        parts = [part for part in self._parts if part.path.name != COUNTS]
        small = sorted(parts, key=lambda part: part.nbytes)[: self._small_parts]
        fit = sum(part.nbytes for part in small) <= room_for_rows(self._memory)
        if len(small) == self._small_parts and fit:
            self._merge(small)

    def _merge(self, parts: list[SavedPart]) -> None:
        path = self._folder.part_path(self._plan.origin(_held(parts)))
        load_parts(parts, self._memory, self._folder.path).save(path)
        merged = {part.path for part in parts}
        self._parts = [
            *(part for part in self._parts if part.path not in merged),
            SavedPart.at(path),
        ]
        self._folder.keep_only(self._parts)
