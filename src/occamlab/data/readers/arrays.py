"""Arrays, tensors and dictionaries of them, whose values are used as they are."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from occamlab._core.arguments import numeric_array
from occamlab._core.errors import InputError
from occamlab.data import limits
from occamlab.data.dataset import Dataset
from occamlab.data.labels import index_classes, lookalike_notes, spell
from occamlab.data.packing import pack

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


def _rounding_matters(given: np.ndarray, rounded: np.ndarray) -> bool:
    if given.dtype.kind != "f":
        return max(-int(given.min()), int(given.max())) > 2**24  # exact up to here
    spread = np.ptp(given, axis=0)
    step = np.spacing(np.maximum(rounded.max(axis=0), -rounded.min(axis=0)))
    return bool(((spread > 0) & (step > 1e-3 * spread)).any())
