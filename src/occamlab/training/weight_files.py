"""Reading the weights out of a file that any trainer saved, without running code from it."""

import json
import os
import pickle
import re
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from occamlab.data.messages import listing
from occamlab.data.opening import reading
from occamlab.errors import InputError
from occamlab.training import checkpoints

_IN_FOLDER = ("weights.pt", "checkpoint.pt", "model.safetensors", "pytorch_model.bin")
_WRAPPERS = ("state_dict", "model_state_dict", "model", "model_state", "net", "network", "module")
_SAVE_WEIGHTS = "Save the weights alone: torch.save(model.state_dict(), path)."

# Settings and scores that scripts often save beside the weights.
_BYSTANDERS = (
    "argparse.Namespace",
    "types.SimpleNamespace",
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
    *(
        f"{module}.{system}Path"
        for module in ("pathlib", "pathlib._local")
        for system in ("Posix", "Windows")
    ),
)


class _Skipped:
    """Stands in for a bystander, whose own class is never called."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


@dataclass(frozen=True)
class SavedWeights:
    """A state_dict. `run` holds the `seed` and `optimizer`, if `occamlab train` saved it."""

    path: Path
    state: dict[str, Any]
    run: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def read_weights(source: Any) -> SavedWeights:
    path = _find(source)
    with reading(path, "a checkpoint"):
        saved = _load(path)
        state, keys = _unwrap(saved, path)
        run = _run_of(saved, path)
    for name, value in state.items():
        # float8 has no isfinite, and an attention mask may hold infinities.
        if torch.is_tensor(value) and value.is_floating_point() and value.float().isnan().any():
            raise InputError(f"In {path}, {name!r} holds NaN. The run that saved it diverged.")
    notes = (f"The weights are the file's entry {'.'.join(keys)!r}.",) if keys else ()
    return SavedWeights(path, state, run, notes)


def _find(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"checkpoint must be a file's path, not a {type(source).__name__}.")
    path = Path(os.path.expanduser(source))
    if not os.fspath(source) or not os.path.exists(path):
        raise InputError(f"There is no checkpoint {os.fspath(source)!r}.")
    if not path.is_dir():
        return path
    for name in _IN_FOLDER:
        if os.path.isfile(path / name):
            return path / name
    raise InputError(f"The folder {path} holds none of {listing(_IN_FOLDER)}. Name the file.")


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the weights. Run: git lfs pull")
    if start[8:9] == b"{":  # after the length of a safetensors header
        return load_file(path)
    if start.startswith(b"PK"):
        _check_archive(path)
    elif not start.startswith(pickle.PROTO):
        raise InputError(f"{path} was written by neither torch.save nor safetensors.")
    stand_ins: list[Any] = [(_Skipped, name) for name in _BYSTANDERS]
    with (
        path.open("rb") as file,
        torch.serialization.safe_globals(stand_ins),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:  # torch's own message suggests loading it unsafely
            found = re.search(r"GLOBAL (\S+)", str(error))
            what = f"a pickled Python object ({found[1]})" if found else "more than plain values"
            raise InputError(
                f"{path} holds {what}, and loading that could run any code. {_SAVE_WEIGHTS}"
            ) from None


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
        if "constants.pkl" in names:
            raise InputError(f"{path} is a TorchScript program. {_SAVE_WEIGHTS}")
        if "data.pkl" not in names:
            raise InputError(f"{path} is a zip archive that torch.save did not write.")
        # torch skips the checksums when it loads, and can be told to write them as 0.
        if any(member.CRC for member in archive.infolist()) and archive.testzip() is not None:
            raise ValueError("a checksum does not match")


def _unwrap(saved: Any, path: Path) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The state_dict, and the keys that lead to it."""
    found = _state_dicts(saved)
    if not found:
        held = f"the keys {listing(saved)}" if isinstance(saved, Mapping) and saved else None
        raise InputError(
            f"{path} holds {held or f'a {type(saved).__name__}'} and no state_dict. {_SAVE_WEIGHTS}"
        )
    usual = [keys for name in _WRAPPERS for keys in found if keys[-1:] == (name,)]
    if not usual and len(found) > 1:
        raise InputError(
            f"{path} holds several state_dicts: {listing('.'.join(keys) for keys in found)}. "
            "Save the one to analyse in a file of its own."
        )
    keys = min(usual or found, key=len)
    return dict(found[keys]), keys


def _state_dicts(value: Any, keys: tuple[str, ...] = ()) -> dict[tuple[str, ...], Any]:
    if not isinstance(value, Mapping) or len(keys) > 2:
        return {}
    if not all(isinstance(key, str) for key in value):  # such as an optimiser's state
        return {}
    entries = {key: item for key, item in value.items() if not key.endswith("_extra_state")}
    if entries and all(map(torch.is_tensor, entries.values())):
        return {keys: value}
    return {
        place: state
        for key, item in entries.items()
        for place, state in _state_dicts(item, (*keys, key)).items()
    }


def _run_of(saved: Mapping[str, Any], path: Path) -> dict[str, Any]:
    if isinstance(saved.get("kind"), str) and saved["kind"] == checkpoints.KIND:
        checkpoints.require_known_format(saved, path)
        settings = saved["settings"]
        parts = {name.partition(".")[0] for name in saved["model"]}
        if settings.get("method") == "layerwise" and "head" in parts:
            raise InputError(
                f"{path} is one stage of layerwise training, whose own head is not the model's. "
                "Give the finished run's weights.pt."
            )
        return {"seed": settings["seed"], "optimizer": settings["optimizer"].lower()}
    if path.name != "weights.pt":
        return {}
    try:
        summary = json.loads(path.with_name("summary.json").read_bytes())
        return (
            {"seed": summary["run"]["seed"], "optimizer": summary["training"]["optimizer"]}
            if summary["kind"] == "training"
            else {}
        )
    except (OSError, ValueError, KeyError, TypeError):  # no summary, or another program's
        return {}
