"""The checkpoint file. docs/formats.md describes it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.files import replacing, require_writable_folder
from occamlab._core.formats import require_known_format, stamp
from occamlab._core.messages import listing
from occamlab.data.examples import Examples
from occamlab.data.readers.opening import reading
from occamlab.models.running.devices import cpu_float64
from occamlab.models.running.failures import explain
from occamlab.training.tensor_files import load_tensors, save_tensors

Sketch = dict[str, list[float]]

KIND = "occamlab training checkpoint"
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("settings", "fingerprints", "start", "progress", "model", "optimizer"), dict),
    "phase": str,
    "step": int,
    "history": list,
    "scheduler": dict | None,
}
_TOLERANCE = 1e-4  # one seed's weights differ by rounding from one machine to another
_WAY_OUT = "It is left as it was. To start afresh, write to another place or delete it."


@dataclass(frozen=True)
class Checkpoint:
    """A file, and what tells its run from others: plain settings, and digests of larger things.

    It serves one call: it and its copies read a file once, however many phases look at it.

    Attributes:
        start: A sketch of the starting weights.
        phase: Names the rehearsal in progress, and is empty for the run itself. The file holds
            the weights of one phase at a time.
        progress: What the phases so far have found, saved as it stands at each write.
        seconds: The time between saves.
    """

    path: Path
    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    start: Sketch = field(default_factory=dict)
    phase: str = ""
    progress: dict[str, Any] = field(default_factory=dict)
    seconds: float = 30.0
    _found: dict[Path, dict[str, Any] | None] = field(default_factory=dict, repr=False)

    def told(self, settings: Mapping[str, Any], fingerprints: Mapping[str, str]) -> "Checkpoint":
        """A copy that knows more of its run. What it knew already stands."""
        return replace(
            self,
            settings={**settings, **self.settings},
            fingerprints={**fingerprints, **self.fingerprints},
        )

    def for_data(self, train: Examples, test: Examples | None) -> "Checkpoint":
        """A course's phases all go by its whole data, which is digested once."""
        if "training data" in self.fingerprints:
            return self
        test_data = "" if test is None else test.fingerprint()
        return self.told({}, {"training data": train.fingerprint(), "test data": test_data})

    @property
    def began_in_format_1(self) -> bool:
        """Whether its run has the rows and columns that the data had then."""
        saved = self._read()
        return saved is not None and (saved["format"] == 1 or "rows" in saved["settings"])

    def write(self, state: Mapping[str, Any]) -> None:
        identity = {"settings": dict(self.settings), "fingerprints": dict(self.fingerprints)}
        place = {"start": self.start, "phase": self.phase, "progress": self.progress}
        with replacing(self.path) as scratch:
            save_tensors({**stamp(KIND), **identity, **place, **state}, scratch)
        self._found[self.path] = None

    def saved(self) -> dict[str, Any] | None:
        """The file's entries, if there is one and nothing known so far tells it from this run."""
        saved = self._read()
        return None if saved is None or self._differences(saved) else saved

    def take(self) -> dict[str, Any] | None:
        """What this phase saved, if anything, to resume from. Another run's file is refused."""
        if (saved := self._read()) is not None and (differences := self._differences(saved)):
            raise self.refusal("; ".join(differences))
        if saved is None or saved["phase"] != self.phase:
            return None
        self._found[self.path] = None  # so that its weights are not held twice
        return saved

    def refusal(self, difference: str) -> InputError:
        return InputError(
            f"The checkpoint {self.path} is from another run: {difference}. {_WAY_OUT}"
        )

    @contextmanager
    def restoring(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (RuntimeError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"The checkpoint {self.path} cannot be restored ({explain(error)}). {_WAY_OUT}"
            ) from error

    def _read(self) -> dict[str, Any] | None:
        if self.path not in self._found:
            require_writable_folder(self.path.parent)
            if self.path.is_dir():
                raise InputError(f"checkpoint must be a file's path, but {self.path} is a folder.")
            self._found[self.path] = read_checkpoint(self.path) if self.path.exists() else None
        return self._found[self.path]

    def _differences(self, saved: dict[str, Any]) -> list[str]:
        settings, fingerprints = saved["settings"], saved["fingerprints"]
        if saved["format"] == 1:  # it cannot differ in what it did not record
            settings = {**self.settings, **settings}
            fingerprints = {**self.fingerprints, **fingerprints}
        with self.restoring():
            changed = _changed_tensors(saved["start"], self.start)
        # Settings first: another seed also changes the split and the starting weights.
        return (
            [
                f"{name} was {settings.get(name)!r} and is now {value!r}"
                for name, value in self.settings.items()
                if settings.get(name) != value
            ]
            or [
                f"it had different {name}"
                for name, value in self.fingerprints.items()
                if fingerprints.get(name) != value
            ]
            or [f"it had different starting weights, in {listing(changed)}"] * bool(changed)
        )


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with reading(path, "a training checkpoint"):
            saved = load_tensors(path)
            if not isinstance(saved, dict) or saved.get("kind") != KIND:
                raise ValueError("it holds something else")
            require_known_format(KIND, saved["format"], path)
            if saved["format"] == 1:
                saved |= {"start": {}, "phase": "", "progress": {}}
            for key, kind in _FIELDS.items():
                if key not in saved or not isinstance(saved[key], kind):
                    raise ValueError(f"its entry {key!r} is missing or wrong")
    except InputError as error:
        raise InputError(f"{error} {_WAY_OUT}") from error
    return saved


def weight_sketch(module: nn.Module, twin: nn.Module) -> Sketch:
    """Each tensor's norm and one projection. Those that two builds disagree on follow no seed."""
    sketch, other = dict(_sketches(module)), dict(_sketches(twin))
    return {name: values for name, values in sketch.items() if values == other.get(name)}


def _changed_tensors(before: Sketch, now: Sketch) -> list[str]:
    return [
        name
        for name, values in now.items()
        if name in before
        and not np.allclose(values, before[name], 0, _TOLERANCE * max(values[0], before[name][0]))
    ]


def _sketches(module: nn.Module) -> Iterator[tuple[str, list[float]]]:
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if not nn.parameter.is_lazy(tensor):
            values = cpu_float64(tensor.to_dense()).flatten()
            direction = torch.arange(len(values), dtype=torch.float64).cos_()
            if math.isfinite(norm := values.norm().item()):
                yield name, [norm, (values @ direction).item()]
