"""Features that another framework saved: an npz file, or a folder of npy files."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.files import as_path
from occamlab._core.messages import listing
from occamlab.data.readers.npz import read_npz
from occamlab.data.readers.opening import reading

REQUIRED = ("train_features", "test_features", "test_labels", "test_outputs")
_NAMES = (*REQUIRED, "initial_features")
_EXPECTED = (
    f"Without --checkpoint, give an npz file, or a folder of npy files, with {', '.join(REQUIRED)}."
)


def read_arrays(source: str | os.PathLike[str]) -> dict[str, Any]:
    """`from_arrays`' arguments. A folder's files are mapped, so they may be larger than memory."""
    path = as_path("The saved arrays' name", source)
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {os.fspath(source)!r}. {_EXPECTED}")
    if path.is_dir():
        files = {file.stem: file for file in sorted(path.glob("*.npy"))}
        return {name: _mapped(files[key]) for name, key in _chosen(path, list(files)).items()}
    if path.suffix.lower() != ".npz":
        raise InputError(f"{path} is not an npz file. {_EXPECTED}")
    return read_npz(path, partial(_chosen, path))


def _chosen(path: Path, keys: list[str]) -> dict[str, str]:
    found = {key.lower().replace("-", "_"): key for key in keys}
    if missing := [name for name in REQUIRED if name not in found]:
        raise InputError(
            f"{path} lacks {listing(missing)}; it holds {listing(keys) or 'no arrays'}. {_EXPECTED}"
        )
    return {name: found[name] for name in _NAMES if name in found}


def _mapped(path: Path) -> np.ndarray:
    with reading(path, "an npy file of numbers"):
        return np.lib.format.open_memmap(path, mode="r")
