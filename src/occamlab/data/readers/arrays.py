"""Arrays, tensors, dictionaries of them and torch Datasets, whose values are used as they are."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from occamlab._core.arguments import check_values, numeric_array
from occamlab._core.errors import InputError
from occamlab.counts.running.progress import progress
from occamlab.data.examples import Arrays, TaskName
from occamlab.data.labels import read_labels
from occamlab.data.packing import pack

_CHANNELS = (1, 3, 4)


def from_pair(x: Any, y: Any, name: str = "arrays", task: TaskName | None = None) -> Arrays:
    check_values("x", math.prod(getattr(x, "shape", ())))
    given, notes = numeric_array("x", x), []
    if given.ndim == 0:
        raise InputError("x must hold one input per row, not a single number.")
    if not given.size:
        raise InputError(f"x has no {'features' if len(given) else 'rows'}: shape {given.shape}.")
    with np.errstate(over="ignore"):
        inputs = np.ascontiguousarray(given[:, None] if given.ndim == 1 else given, np.float32)
    low, high = inputs.min(), inputs.max()
    if np.isinf([low, high]).any():
        raise InputError(f"x holds {np.abs(given).max():g}, which is too large for float32.")
    if _rounding_matters(given, inputs):
        notes.append("Rounding to float32 changed the inputs noticeably: centre and scale them.")
    data, image_shape = read_labels(y, len(inputs), task), None
    if inputs.ndim == 4:
        _, channels, height, width = inputs.shape
        if width in _CHANNELS and channels > max(_CHANNELS):
            notes.append("The inputs look channels-last; torch's layers expect (N, C, H, W).")
        else:
            image_shape = (channels, height, width)
    if max(-low, high) > 100:
        notes.append(f"Inputs run from {low:g} to {high:g}; most networks expect a size near 1.")
    kind = "array" if image_shape is None else "image"
    notes += data.notes
    return replace(data, x=inputs, name=name, kind=kind, image_shape=image_shape, notes=(*notes,))


def from_dictionary(x: Mapping[str, Any], y: Any, task: TaskName | None = None) -> Arrays:
    packed, layout = pack(x)
    data = read_labels(y, len(packed), task)
    scaling = f"Inputs were used as given: {', '.join(map(str, layout))}."
    return replace(data, x=packed, kind="dictionary", scaling=scaling, layout=layout)


def from_torch(source: Any, task: TaskName | None = None) -> Arrays:
    import torch

    name = type(source).__name__
    if type(source) is torch.utils.data.TensorDataset and len(source.tensors) == 2:
        return from_pair(source.tensors[0], source.tensors[1], name, task)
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
    return from_pair(np.stack(inputs), labels, name, task)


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
            check_values("The data set", (total or row + 1) * inputs[0].size)
            labels.append(y.tolist() if hasattr(y, "tolist") else y)
            advance(1)
    return inputs, labels


def _rounding_matters(given: np.ndarray, rounded: np.ndarray) -> bool:
    if given.dtype.itemsize < 4 or given.dtype == np.float32:
        return False
    if given.dtype.kind != "f":
        return max(-int(given.min()), int(given.max())) > 2**24  # exact up to here
    spread = np.ptp(given, axis=0)
    step = np.spacing(np.maximum(rounded.max(axis=0), -rounded.min(axis=0)))
    return bool(((spread > 0) & (step > 1e-3 * spread)).any())
