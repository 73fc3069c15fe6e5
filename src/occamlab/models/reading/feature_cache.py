"""A pretrained body's features on disk, a row at a time, so that no row is run twice."""

import os
import uuid
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.files import replacing
from occamlab._core.formats import NEWEST
from occamlab.data.readers.downloads import cache_folder

LIMIT = "OCCAMLAB_FEATURE_CACHE_MB"
_USUAL_MEGABYTES = 2000


class FeatureCache:
    """Rows are known by their digests, and `body` is the digest of all else that sets features.

    Files are only ever added or deleted whole, so runs can share the folder without a lock.
    """

    def __init__(self, body: str) -> None:
        self._folder, self._prefix = (
            cache_folder() / "features",
            f"{NEWEST['features cache']}-{body}",
        )
        limit = os.environ.get(LIMIT, "").strip() or str(_USUAL_MEGABYTES)
        if not limit.isdecimal():
            raise InputError(f"{LIMIT} must be a whole number, or 0 for no cache, not {limit!r}.")
        self._most_bytes = int(limit) * 10**6

    def find(self, digests: set[str]) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for file in sorted(self._folder.glob(f"{self._prefix}-*.npz")) if self._most_bytes else ():
            # The rows of a damaged or evicted file are run again.
            with (
                suppress(OSError, ValueError, KeyError, EOFError, BadZipFile),
                np.load(file) as held,
            ):
                names = held["digests"].astype(str).tolist()
                if rows := [row for row, name in enumerate(names) if name in digests]:
                    found |= zip((names[row] for row in rows), held["values"][rows], strict=True)
                    os.utime(file)
        return found

    def add(self, rows: Mapping[str, np.ndarray]) -> None:
        """Then the files that were used longest ago go, until the rest fit the limit."""
        if not (self._most_bytes and rows):
            return
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            with replacing(self._folder / f"{self._prefix}-{uuid.uuid4().hex}.npz") as scratch:
                scratch.touch(0o600)
                with scratch.open("wb") as file:
                    np.savez(
                        file, digests=np.array([*rows], "S"), values=np.stack([*rows.values()])
                    )
        except (OSError, InputError) as error:
            warnings.warn(f"The features were not cached: {error}", stacklevel=1)
            self._most_bytes = 0
            return
        room = self._most_bytes
        for _, size, path in sorted(_listed(self._folder), reverse=True):
            if (room := room - size) < 0:
                with suppress(OSError):
                    path.unlink()


def _listed(folder: Path) -> list[tuple[int, int, Path]]:
    """The time of last use and the size of each of our files, and of any that a kill left."""
    files = []
    for path in (*folder.glob(f"*-{'?' * 32}-{'?' * 32}.npz"), *folder.glob(".*.partial")):
        with suppress(OSError):  # another run has evicted it
            files.append((path.stat().st_mtime_ns, path.stat().st_size, path))
    return files
