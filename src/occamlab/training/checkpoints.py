"""The checkpoint file. docs/formats.md describes it."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from occamlab.data.opening import reading
from occamlab.errors import InputError
from occamlab.files import replacing, require_writable_folder

KIND = "occamlab training checkpoint"
FORMAT = 1
_KEYS = {"settings", "fingerprints", "step", "history", "model", "optimizer", "scheduler"}
_WAY_OUT = "It is left as it was. To start afresh, write to another place or delete it."


@dataclass(frozen=True)
class Checkpoint:
    """A file, and what tells its run from others: plain settings, and digests of larger things.

    `seconds` is the time between saves.
    """

    path: Path
    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    seconds: float = 30.0

    def write(self, state: Mapping[str, Any]) -> None:
        identity = {"settings": dict(self.settings), "fingerprints": dict(self.fingerprints)}
        with replacing(self.path) as scratch:
            save_tensors({"kind": KIND, "format": FORMAT, **identity, **state}, scratch)

    def read(self) -> dict[str, Any] | None:
        """What this same run saved, or None if there is no file yet."""
        require_writable_folder(self.path.parent)
        if not self.path.exists():
            return None
        saved = read_checkpoint(self.path)
        # Settings first: another seed also changes the split and the starting weights.
        differences = [
            f"{name} was {saved['settings'].get(name)!r} and is now {value!r}"
            for name, value in self.settings.items()
            if saved["settings"].get(name) != value
        ] or [
            f"it had different {name}"
            for name, value in self.fingerprints.items()
            if saved["fingerprints"].get(name) != value
        ]
        if differences:
            raise InputError(
                f"The checkpoint {self.path} is from another run: {'; '.join(differences)}. "
                + _WAY_OUT
            )
        return saved


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Load tensors and plain values only, so that the file can run no code."""
    try:
        with reading(path, "a training checkpoint"):
            with zipfile.ZipFile(path) as archive:
                if archive.testzip() is not None:  # torch itself skips the checksums
                    raise ValueError("a checksum does not match")
            saved = _load(path)
            if not isinstance(saved, dict) or saved.get("kind") != KIND:
                raise ValueError("it holds something else")
            require_known_format(saved, path)
            if missing := _KEYS - saved.keys():
                raise ValueError(f"it lacks {', '.join(sorted(missing))}")
    except InputError as error:
        raise InputError(f"{error} {_WAY_OUT}") from error
    return saved


def require_known_format(saved: Mapping[str, Any], path: Path) -> None:
    if saved["format"] > FORMAT:
        raise InputError(
            f"{path} has checkpoint format {saved['format']}, and this release reads up "
            f"to {FORMAT}. Upgrade occamlab."
        )


def save_tensors(values: Mapping[str, Any], path: Path) -> None:
    with path.open("wb") as file:
        try:
            torch.save(values, file)
        except RuntimeError as error:  # torch reports a full disk as a fault in its archive
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # torch's own message suggests loading it unsafely
            raise ValueError("it does not hold just tensors and plain values") from error
