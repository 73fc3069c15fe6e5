"""The checkpoint file. docs/formats.md describes it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from occamlab.data.opening import reading
from occamlab.errors import InputError
from occamlab.files import replacing, require_known_format, require_writable_folder
from occamlab.models.failures import explain
from occamlab.training.tensor_files import load_tensors, save_tensors

KIND = "occamlab training checkpoint"
FORMAT = 1
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("settings", "fingerprints", "model", "optimizer"), dict),
    "step": int,
    "history": list,
    "scheduler": dict | None,
}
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

    def resume(self, restore: Callable[[dict[str, Any]], None]) -> bool:
        """Hand `restore` what this same run saved. False if there is no file yet."""
        require_writable_folder(self.path.parent)
        if not self.path.exists():
            return False
        if self.path.is_dir():
            raise InputError(f"checkpoint must be a file's path, but {self.path} is a folder.")
        saved = _read(self.path)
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
        try:
            restore(saved)
        except (RuntimeError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"The checkpoint {self.path} cannot be restored ({explain(error)}). {_WAY_OUT}"
            ) from error
        return True


def _read(path: Path) -> dict[str, Any]:
    try:
        with reading(path, "a training checkpoint"):
            saved = load_tensors(path)
            if not isinstance(saved, dict) or saved.get("kind") != KIND:
                raise ValueError("it holds something else")
            require_known_format(saved["format"], FORMAT, path)
            for key, kind in _FIELDS.items():
                if key not in saved or not isinstance(saved[key], kind):
                    raise ValueError(f"its entry {key!r} is missing or wrong")
    except InputError as error:
        raise InputError(f"{error} {_WAY_OUT}") from error
    return saved
