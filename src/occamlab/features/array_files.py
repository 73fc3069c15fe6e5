"""Features that another framework saved: an npz file, or a folder of npy files."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.files import as_path
from occamlab._core.messages import listing
from occamlab.data.readers.npz import read_npz
from occamlab.data.readers.opening import reading

REQUIRED = ("train_features", "test_features", "test_labels", "test_outputs")
_EXPECTED = (
    f"Without --checkpoint, give an npz file, or a folder of npy files, with {', '.join(REQUIRED)}."
)


def read_arrays(source: str | os.PathLike[str]) -> dict[str, Any]:
    """`from_arrays`' arguments. A folder's files are mapped, so they may be larger than memory."""
    path = as_path("The saved arrays' name", source)
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {os.fspath(source)!r}. {_EXPECTED}")
    if not path.is_dir():
        if path.suffix.lower() != ".npz":
            raise InputError(f"{path} is not an npz file. {_EXPECTED}")
        return read_npz(path, _chosen)
    arrays = {}
    for name, key in _chosen(path, [file.stem for file in sorted(path.glob("*.npy"))]).items():
        with reading(file := path / f"{key}.npy", "an npy file of numbers"):
            arrays[name] = np.lib.format.open_memmap(file, mode="r")
    return arrays


def _chosen(path: Path, keys: list[str]) -> dict[str, str]:
    found = {key.lower().replace("-", "_"): key for key in keys}
    if missing := [name for name in REQUIRED if name not in found]:
        raise InputError(
            f"{path} lacks {listing(missing)}; it holds {listing(keys) or 'no arrays'}. {_EXPECTED}"
        )
    return {name: found[name] for name in (*REQUIRED, "initial_features") if name in found}
