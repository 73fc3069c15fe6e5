"""Writing files so that an existing one is never left half-written."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from occamlab.errors import InputError

SCRATCH_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    target = Path(path).expanduser().resolve()
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.exists() and not target.is_file():
            raise OSError("it exists and is not a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def require_writable_folder(path: str | os.PathLike[str]) -> None:
    """Refuse, without creating anything, a folder that results could not be written to."""
    folder = Path(path).expanduser().absolute()
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise InputError(f"Cannot write to {path}: {existing} is not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {path}: {existing} is not writable.")


def require_known_format(found: int, newest: int, path: str | os.PathLike[str]) -> None:
    if found > newest:
        raise InputError(
            f"{path} has format {found}, and this occamlab reads up to format {newest}. "
            "Upgrade occamlab."
        )


def _sync_folder(folder: Path) -> None:
    """Make a new name survive a power cut before older files are deleted, where systems allow."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
