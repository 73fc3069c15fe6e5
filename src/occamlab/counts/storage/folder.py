"""A run folder: a plan, and files of counts that each name the draws they hold.

Those files are the run's only state. Each appears whole or not at all, and a file whose draws are
all in a larger one is ignored, so the folder is valid wherever its writer is killed.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from occamlab._core.errors import InputError
from occamlab._core.files import (
    SCRATCH_NAME,
    DamagedFile,
    as_path,
    move_into_place,
    require_replaceable_file,
    require_writable_folder,
)
from occamlab.counts.origin import Origin
from occamlab.counts.pooling import Pooled
from occamlab.counts.space import Space
from occamlab.counts.storage.locking import sole_writer
from occamlab.counts.storage.plan import RunPlan
from occamlab.counts.storage.store import CountsFile, write
from occamlab.counts.tally import Tally

PLAN, COUNTS, INPUTS, _LOCK = "run.json", "counts.parquet", "inputs.npy", ".occamlab.lock"
SCRATCH_PREFIX = ".occamlab-scratch-"
_COUNTED_NAME = re.compile(r"(counts|part-\d+-\d+)\.parquet")


@dataclass(frozen=True)
class SavedPart:
    """A file of counts, described without keeping it open."""

    path: Path
    space: Space
    origin: Origin
    nbytes: int

    @classmethod
    def at(cls, path: Path) -> "SavedPart":
        file = CountsFile(path)
        return cls(file.path, file.space, file.origin, file.nbytes)

    def is_within(self, space: Space, origin: Origin) -> bool:
        return self.space == space and origin.covers(self.origin)

    def open(self) -> CountsFile:
        file = CountsFile(self.path)
        if file.origin != self.origin:
            raise InputError(f"{self.path} changed while it was being read. Try again.")
        return file


def save(
    space: Space, origin: Origin, tallies: Iterable[Tally], path: str | os.PathLike[str]
) -> None:
    """Write a file of counts, unless that would destroy a run's draws or a file of another kind."""
    path = as_path("The file", path)
    if os.path.isfile(path) and path.stat().st_size:
        try:
            earlier = SavedPart.at(path)
        except InputError as error:
            raise InputError(f"{error} It is not replaced: move it, or save elsewhere.") from error
        if is_of_a_run(path) and not earlier.is_within(space, origin):
            raise InputError(
                f"{path} belongs to a run, whose counts would be lost. Save elsewhere."
            )
    for file in open_files(tallies):
        if file.held_path == os.path.realpath(path):
            file.detach(path.parent)
    write(space, origin, tallies, path)


def open_files(tallies: Iterable[Tally]) -> list[CountsFile]:
    sources = tallies.sources if isinstance(tallies, Pooled) else ()
    return [source for source in sources if isinstance(source, CountsFile)]


def is_of_a_run(file: Path) -> bool:
    return bool(_COUNTED_NAME.fullmatch(file.name)) and file.with_name(PLAN).exists()


def lock_for(file: Path) -> Path:
    """The lock file of a file of counts: its folder's, if a merge into that would write it too."""
    file = Path(os.path.realpath(file))
    return file.with_name(_LOCK if _COUNTED_NAME.fullmatch(file.name) else f".{file.name}.lock")


def plan_begun_in(folder: str | os.PathLike[str] | None) -> RunPlan | None:
    return RunFolder(folder).plan() if folder is not None and os.path.isdir(folder) else None


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path("folder", path)
        self.require_lock: Callable[[], None] = lambda: None

    def plan(self) -> RunPlan | None:
        try:
            return RunPlan.read(self.path / PLAN) if PLAN in self._names() else None
        except DamagedFile as error:
            if not self.files():
                raise
            raise InputError(
                f"{error}. If that file is deleted, the counts load and resume without it."
            ) from error

    def files(self) -> list[Path]:
        return [self.path / name for name in self._names() if _COUNTED_NAME.fullmatch(name)]

    def parts(self, plan: RunPlan | None = None) -> list[SavedPart]:
        """The files that count, largest first. They must be of `plan`, or else of the folder's."""
        plan = plan or self.plan()
        kept: list[SavedPart] = []
        held: Origin | None = None
        for part in sorted(map(SavedPart.at, self.files()), key=lambda part: -part.origin.total):
            origin = part.origin
            if plan and (part.space, origin) != (plan.space, plan.origin(origin.draws)):
                raise InputError(f"{part.path} is from another run.")
            if held and part.space == kept[0].space and held.covers(origin):
                continue
            try:
                held = held.joined(origin) if held else origin
            except InputError as error:
                raise InputError(f"{part.path} does not belong in its folder. {error}") from None
            kept.append(part)
        return kept

    def part_path(self, origin: Origin) -> Path:
        return self.path / f"part-{origin.runs[0].start}-{origin.total}.parquet"

    def settle(self, part: SavedPart) -> SavedPart:
        """Make a part that holds all the counts the only file, and give it its usual name."""
        self.require_lock()
        whole = self.path / COUNTS
        if part.path != whole:
            require_replaceable_file(whole)
            # Windows replaces no file that a reader has open. The part is as good, until next time.
            with suppress(OSError):
                move_into_place(part.path, whole)
                part = SavedPart.at(whole)
        self.keep_only([part])
        return part

    def keep_only(self, parts: list[SavedPart]) -> None:
        """Delete superseded files, and what a killed writer left half-written."""
        self.require_lock()
        scratch = {self.path / name for name in self._names() if SCRATCH_NAME.fullmatch(name)}
        for path in scratch.union(self.files()) - {part.path for part in parts}:
            with suppress(OSError):
                path.unlink()
        for leftover in self.path.glob(f"{SCRATCH_PREFIX}*/"):
            shutil.rmtree(leftover, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. `require_lock` then checks that this is still so."""
        require_writable_folder(self.path)
        if self.plan() is None:
            self._require_only_counts()
        with sole_writer(self.path, self.path / _LOCK) as self.require_lock:
            yield

    def _require_only_counts(self) -> None:
        ours = {path.name for path in self.files()}
        ours |= {INPUTS} if ours else set()
        if others := [n for n in self._names() if n not in ours and not n.startswith(".")]:
            raise InputError(
                f"{self.path} holds other things, such as {others[0]}, and no run. "
                "Choose a new or empty folder."
            )
        self.parts()

    def _names(self) -> list[str]:
        try:
            return sorted(os.listdir(self.path))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
