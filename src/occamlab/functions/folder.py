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
from occamlab.files import SCRATCH_NAME, require_writable_folder
from occamlab.functions import spans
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
        self.path = Path(path).expanduser()

    def plan(self) -> Plan | None:
        return Plan.read(self.path / PLAN) if (self.path / PLAN).exists() else None

    def files(self) -> list[Path]:
        names = (name for name in self._names() if name == COUNTS or _PART_NAME.fullmatch(name))
        return [self.path / name for name in names]

    def parts(self) -> list[Part]:
        """The files that count, largest first."""
        plan = self.plan()
        if plan is None:
            return [Part.at(self.path / COUNTS)] if (self.path / COUNTS).exists() else []
        found = sorted(map(Part.at, self.files()), key=lambda part: -part.origin.total)
        kept: list[Part] = []
        held: list[range] = []
        for part in found:
            draws = part.origin.draws
            if part.space != plan.space or part.origin != plan.origin(draws):
                raise InputError(f"{part.path} is from another run than the one in {PLAN}.")
            new = spans.size(spans.without(draws, held))
            if 0 < new < part.origin.total:
                raise InputError(f"{part.path} repeats some draws of another file in its folder.")
            if new or not kept:
                kept.append(part)
                held = spans.united(held + draws)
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
    def locked(self, *, tolerated: tuple[str, ...] = ()) -> Iterator[None]:
        """Be the only writer. The lock is the system's, so it ends with its process."""
        require_writable_folder(self.path)
        others = [name for name in self._names() if not name.startswith(".")]
        if self.plan() is None and (others := [n for n in others if n not in tolerated]):
            raise InputError(
                f"{self.path} holds other things, such as {others[0]}, and no run. "
                "Choose a new or empty folder."
            )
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

    def _names(self) -> list[str]:
        try:
            return sorted(os.listdir(self.path))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
