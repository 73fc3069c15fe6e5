"""A run folder: a plan, and files of counts that each name the draws they hold.

Those files are the run's only state. Each appears whole or not at all, and a file whose draws are
all in a larger one is ignored, so the folder is valid wherever its writer is killed.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from occamlab.errors import InputError
from occamlab.files import SCRATCH_NAME, DamagedFile, as_path, require_writable_folder
from occamlab.functions.origin import Origin
from occamlab.functions.plan import Plan
from occamlab.functions.space import Space
from occamlab.functions.store import CountsFile

PLAN, COUNTS, INPUTS, _LOCK = "run.json", "counts.parquet", "inputs.npy", ".occamlab.lock"
SCRATCH_PREFIX = ".occamlab-scratch-"
_PART_NAME = re.compile(r"part-\d+-\d+\.parquet")


@dataclass(frozen=True)
class Part:
    """A file of counts, described without keeping it open."""

    path: Path
    space: Space
    origin: Origin
    nbytes: int

    @classmethod
    def at(cls, path: Path) -> "Part":
        file = CountsFile(path)
        return cls(file.path, file.space, file.origin, file.nbytes)

    def open(self) -> CountsFile:
        file = CountsFile(self.path)
        if file.origin != self.origin:
            raise InputError(f"{self.path} changed while it was being read. Try again.")
        return file


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path("folder", path)

    def plan(self) -> Plan | None:
        try:
            return Plan.read(self.path / PLAN) if PLAN in self._names() else None
        except DamagedFile as error:
            if not self.files():
                raise
            raise InputError(
                f"{error}. If that file is deleted, the counts load and resume without it."
            ) from error

    def files(self) -> list[Path]:
        names = (name for name in self._names() if name == COUNTS or _PART_NAME.fullmatch(name))
        return [self.path / name for name in names]

    def parts(self, plan: Plan | None = None) -> list[Part]:
        """The files that count, largest first. They must be of `plan`, or else of the folder's."""
        plan = plan or self.plan()
        kept: list[Part] = []
        held: Origin | None = None
        for part in sorted(map(Part.at, self.files()), key=lambda part: -part.origin.total):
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

    def keep_only(self, parts: list[Part]) -> None:
        """Delete superseded files, and what a killed writer left half-written."""
        scratch = {self.path / name for name in self._names() if SCRATCH_NAME.fullmatch(name)}
        for path in scratch.union(self.files()) - {part.path for part in parts}:
            with suppress(OSError):
                path.unlink()
        for leftover in self.path.glob(f"{SCRATCH_PREFIX}*/"):
            shutil.rmtree(leftover, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The lock is the system's, so it ends with its process."""
        require_writable_folder(self.path)
        if self.plan() is None:
            self._require_only_counts()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _LOCK)
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another run is writing to {self.path}. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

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
