"""Counts from files and run folders: in memory where they fit, and otherwise from disk."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from occamlab._core.errors import InputError
from occamlab._core.files import as_path
from occamlab.counts.budget import room_for_rows
from occamlab.counts.function_counts import FunctionCounts, require_one_space
from occamlab.counts.origin import Origin
from occamlab.counts.pooling import Pooled
from occamlab.counts.storage.folder import COUNTS, SCRATCH_PREFIX, Part, RunFolder
from occamlab.counts.storage.store import CountsFile
from occamlab.counts.tally import Accumulator

MOST_OPEN_FILES = 128
_ATTEMPTS = 5


def load_path(path: str | os.PathLike[str], memory: int) -> FunctionCounts:
    path = as_path("path", path)
    if not os.path.isdir(path):
        return load_parts([Part.at(path)], memory)
    folder = RunFolder(path)
    for _ in range(_ATTEMPTS):
        before = folder.files()
        try:
            return _load_folder(folder, memory)
        except InputError:
            if folder.files() == before:  # otherwise a live run has just merged some of them
                raise
    return _load_folder(folder, memory)


def load_parts(parts: Sequence[Part], memory: int, scratch: Path | None = None) -> FunctionCounts:
    """The sum of files. Too many to read at once are first merged in batches, under `scratch`."""
    space, origin = parts[0].space, joint_origin(parts)
    if sum(part.nbytes for part in parts) <= room_for_rows(memory):
        accumulator = Accumulator(space.words)
        for part in parts:
            part.open().add_to(accumulator)
        return FunctionCounts(space, origin, accumulator.finish())
    if len(parts) <= MOST_OPEN_FILES:
        files = tuple(part.open() for part in parts)
    else:
        size = max(MOST_OPEN_FILES, -(-len(parts) // MOST_OPEN_FILES))
        batches = (parts[start : start + size] for start in range(0, len(parts), size))
        files = tuple(_summed(batch, memory, scratch) for batch in batches)
    return FunctionCounts(space, origin, Pooled(files, space.words, memory))


def _summed(parts: Sequence[Part], memory: int, scratch: Path | None) -> CountsFile:
    with scratch_folder(scratch) as folder:
        path = Path(folder, COUNTS)
        load_parts(parts, memory, scratch).save(path)
        file = CountsFile(path)
        file.detach(scratch)
        return file


def joint_origin(parts: Sequence[Part]) -> Origin:
    for part in parts:
        require_one_space(parts[0].space, part.space)
    return parts[0].origin.joined(*(part.origin for part in parts[1:]))


def scratch_folder(parent: Path | None = None) -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(f"Cannot make a temporary folder: {error.strerror}.") from error


def _load_folder(folder: RunFolder, memory: int) -> FunctionCounts:
    if parts := folder.parts():
        return load_parts(parts, memory)
    if (plan := folder.plan()) is None:
        raise InputError(f"{folder.path} holds no function counts.")
    return FunctionCounts(plan.space, plan.origin([]), Accumulator(plan.space.words).finish())
