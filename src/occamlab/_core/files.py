"""Writing files so that an existing one is never left half-written."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from occamlab._core.errors import InputError

SCRATCH_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
_WRITABLE = 0o222


class DamagedFile(InputError):
    """Unlike a newer or a foreign file, this one is of no use to anyone."""


def as_path(name: str, value: object) -> Path:
    """A user's path, with ~ expanded."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise InputError(f"{name} must be a path, not {value!r}.")
    return Path(os.path.expanduser(text))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    target = Path(os.path.realpath(as_path("The file", path)))
    scratch = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        require_replaceable_file(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        move_into_place(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def move_into_place(new: Path, target: Path) -> None:
    with suppress(OSError):
        shutil.copymode(target, new)
    new.replace(target)
    _sync_folder(target.parent)


def require_replaceable_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not a file.")
    if path.exists() and not path.stat().st_mode & _WRITABLE:  # a rename would not ask
        raise InputError(f"Cannot write {path}: it is read-only.")


def require_writable_folder(path: str | os.PathLike[str]) -> None:
    """Refuse, without creating anything, a folder that results could not be written to."""
    folder = as_path("The folder", path).absolute()
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise InputError(f"Cannot write to {path}: {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {path}: {existing} is not writable.")


def _sync_folder(folder: Path) -> None:
    """Make a new name survive a power cut before older files are deleted, where systems allow."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
