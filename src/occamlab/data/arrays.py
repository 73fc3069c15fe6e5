"""Arrays, tensors, npz files and torch Datasets, whose values are used as they are."""

import math
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from occamlab.arguments import numeric_array
from occamlab.data import limits
from occamlab.data.dataset import Dataset
from occamlab.data.labels import index_classes, lookalike_notes, spell
from occamlab.data.messages import listing, quoted
from occamlab.data.opening import reading
from occamlab.data.packing import pack
from occamlab.errors import InputError
from occamlab.runs.progress import progress

_INPUT_NAMES = ("x", "data", "inputs", "features", "images", "arr_0")
_LABEL_NAMES = ("y", "target", "targets", "label", "labels", "arr_1")
_CHANNELS = (1, 3, 4)


def from_pair(x: Any, y: Any, name: str = "arrays") -> Dataset:
    inputs, notes = _inputs(x)
    indices, classes, label_notes = read_labels(y, len(inputs))
    image_shape = None
    if inputs.ndim == 4:
        _, channels, height, width = inputs.shape
        if width in _CHANNELS and channels > max(_CHANNELS):
            notes.append("The inputs look channels-last; torch's layers expect (N, C, H, W).")
        else:
            image_shape = (channels, height, width)
    low, high = inputs.min(), inputs.max()
    if max(-low, high) > 100:
        notes.append(f"Inputs run from {low:g} to {high:g}; most networks expect a size near 1.")
    return Dataset(
        x=inputs,
        y=indices,
        classes=classes,
        name=name,
        kind="array" if image_shape is None else "image",
        scaling="Inputs were used as given, without scaling.",
        image_shape=image_shape,
        notes=(*notes, *label_notes),
    )


def from_dictionary(x: Mapping[str, Any], y: Any) -> Dataset:
    packed, layout = pack(x)
    indices, classes, notes = read_labels(y, len(packed))
    return Dataset(
        x=packed,
        y=indices,
        classes=classes,
        name="arrays",
        kind="dictionary",
        scaling=f"Inputs were used as given: {', '.join(map(str, layout))}.",
        notes=tuple(notes),
        _layout=layout,
    )


def read_labels(y: Any, rows: int) -> tuple[np.ndarray, tuple[str, ...], list[str]]:
    """Class indices, class names and notes for an array of labels."""
    try:
        labels = numeric_array("y", y) if hasattr(y, "detach") else np.asarray(y)
    except (TypeError, ValueError) as error:
        raise InputError(f"y is not an array of labels: {error}") from None
    if labels.dtype.kind in "US" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, dtype=object)  # NumPy would spell a NaN among text as "nan"
    if labels.dtype.kind not in "OUST":
        labels = numeric_array("y", labels)
    notes = []
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and _is_one_hot(labels):
        labels = labels.argmax(axis=1)
        notes.append("The labels were one-hot; each class is named by its position.")
    if labels.ndim != 1:
        raise InputError(f"y must hold one label per row, but has shape {labels.shape}.")
    if len(labels) != rows:
        raise InputError(f"x has {rows:,} rows but y has {len(labels):,} labels.")
    try:
        codes, distinct = pd.factorize(labels.astype(object))
    except TypeError:
        raise InputError("y must hold one number or name per row.") from None
    if (codes < 0).any():
        raise InputError(f"y has a missing label (NaN or None) at index {codes.argmin()}.")
    if labels.dtype.kind == "f":
        distinct = distinct.astype(labels.dtype)  # float32's 0.1 is spelled 0.1
    indices, classes = index_classes(codes, [spell(label) for label in distinct])
    return indices, classes, [*notes, *lookalike_notes(classes)]


def _is_one_hot(labels: np.ndarray) -> bool:
    if labels.dtype.kind not in "biuf":
        return False
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())


def _inputs(x: Any) -> tuple[np.ndarray, list[str]]:
    limits.check_values("x", math.prod(getattr(x, "shape", ())))
    if np.ma.is_masked(x):
        raise InputError("x has masked (missing) values. Fill them, or pass a DataFrame.")
    if hasattr(x, "toarray"):  # a SciPy sparse matrix
        x = x.toarray()
    elif hasattr(x, "to_dense"):  # a tensor, perhaps sparse
        x = x.to_dense()
    elif isinstance(x, np.ndarray) and x.dtype == object and all(map(_is_real, x.flat)):
        x = x.astype(np.float64)  # what `frame.values` gives for numbers beside Booleans
    given = numeric_array("x", x)
    if given.ndim == 0:
        raise InputError("x must hold one input per row, not a single number.")
    if not given.size:
        raise InputError(f"x has no {'features' if len(given) else 'rows'}: shape {given.shape}.")
    if given.ndim == 1:
        given = given[:, None]
    with np.errstate(over="ignore"):
        inputs = np.ascontiguousarray(given, dtype=np.float32)
    if given.dtype.itemsize < 4 or given.dtype == np.float32:
        return inputs, []
    if not np.isfinite(inputs).all():
        raise InputError(f"x holds {np.abs(given).max():g}, which is too large for float32.")
    if _rounding_matters(given, inputs):
        return inputs, ["Rounding to float32 changed the inputs noticeably: centre and scale them."]
    return inputs, []


def _is_real(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating | np.bool_)


def _rounding_matters(given: np.ndarray, rounded: np.ndarray) -> bool:
    if given.dtype.kind != "f":
        return max(-int(given.min()), int(given.max())) > 2**24  # exact up to here
    spread = np.ptp(given, axis=0)
    step = np.spacing(np.maximum(rounded.max(axis=0), -rounded.min(axis=0)))
    return bool(((spread > 0) & (step > 1e-3 * spread)).any())


def from_npz(path: Path, target: str | None) -> Dataset:
    with reading(path, "an npz file"), zipfile.ZipFile(path) as archive:
        stored = [name.removesuffix(".npy") for name in archive.namelist()]
        keys = {key.lower(): key for key in stored}
        parts = ("x_train", "y_train", "x_test", "y_test")
        if target in (None, keys.get("y_train")) and all(part in keys for part in parts):
            given = [_npz_array(path, archive, keys[part]) for part in parts]
        else:
            given = [_npz_array(path, archive, key) for key in _npz_keys(path, stored, target)]
    try:
        if len(given) == len(parts):
            return _joined(given, path.name)
        return from_pair(given[0], given[1], path.name)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _npz_array(path: Path, archive: zipfile.ZipFile, key: str) -> np.ndarray:
    if archive.getinfo(f"{key}.npy").file_size > 8 * limits.MAX_VALUES:
        raise InputError(f"{path}: {key} is past the limit of {limits.MAX_VALUES:,} numbers.")
    try:
        with archive.open(f"{key}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{path}: {quoted(key)} holds Python objects, which are not safe to load. "
            "Save numbers or strings, for example with y.astype(str)."
        ) from None


def _npz_keys(path: Path, keys: list[str], target: str | None) -> tuple[str, str]:
    if target is not None and target not in keys:
        raise InputError(f"{path} has no array {quoted(target)}. It holds {listing(keys)}.")
    named = [key for key in keys if key.lower() in (*_LABEL_NAMES, "y_train")]
    labels = named if target is None else [target]
    others = [key for key in keys if key not in labels]
    inputs = [key for key in others if key.lower() in (*_INPUT_NAMES, "x_train")] or others
    if len(labels) != 1 or len(inputs) != 1:
        raise InputError(
            f"{path} holds {listing(keys) or 'no arrays'}. Save the inputs as x and the labels as "
            "y, or name the label array with --target (target= in Python)."
        )
    return inputs[0], labels[0]


def _joined(parts: list[np.ndarray], name: str) -> Dataset:
    x_train, y_train, x_test, y_test = map(np.atleast_1d, parts)
    if (
        not len(x_train) == len(y_train) > 0
        or not len(x_test) == len(y_test) > 0
        or (x_train.shape[1:], y_train.shape[1:]) != (x_test.shape[1:], y_test.shape[1:])
    ):
        shapes = ", ".join(str(part.shape) for part in parts)
        raise InputError(f"x_train, y_train, x_test and y_test do not fit together: {shapes}.")
    data = from_pair(np.concatenate([x_train, x_test]), np.concatenate([y_train, y_test]), name)
    return replace(data, _test_start=len(x_train))


def from_torch(source: Any) -> Dataset:
    import torch

    name = type(source).__name__
    if type(source) is torch.utils.data.TensorDataset and len(source.tensors) == 2:
        return from_pair(source.tensors[0], source.tensors[1], name)
    # Random transforms get a fixed seed, and leave the caller's generator as it was.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        try:
            inputs, labels = _items(source, isinstance(source, torch.utils.data.IterableDataset))
        except InputError:
            raise
        except Exception as error:  # the user's own code
            raise InputError(f"Reading {name} raised {type(error).__name__}: {error}") from error
    if not inputs:
        raise InputError(f"{name} has no rows.")
    return from_pair(np.stack(inputs), labels, name)


def _items(source: Any, streamed: bool) -> tuple[list[np.ndarray], list[Any]]:
    total = None if streamed else len(source)
    items = source if total is None else (source[row] for row in range(total))
    inputs: list[np.ndarray] = []
    labels = []
    with progress("Reading data", total) as advance:
        for row, item in enumerate(items):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise InputError(f"Item {row} of the data set is not an (input, label) pair.")
            x, y = item
            inputs.append(numeric_array(f"Input {row}", x).copy())  # the source may reuse a buffer
            if inputs[row].shape != inputs[0].shape:
                raise InputError(
                    f"Input {row} has shape {inputs[row].shape}, but input 0 has {inputs[0].shape}."
                )
            limits.check_values("The data set", (total or row + 1) * inputs[0].size)
            labels.append(y.tolist() if hasattr(y, "tolist") else y)
            advance(1)
    return inputs, labels
