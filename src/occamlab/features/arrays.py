"""The analysis of features that were computed elsewhere."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from occamlab._core.arguments import numeric_array, seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab.features.geometry import norm
from occamlab.features.measuring import Observed, measure
from occamlab.features.result import FeatureAnalysis
from occamlab.features.spectrum import fit_spectrum
from occamlab.features.targets import label_array, stated_task

_BLOCK_ROWS, _BLOCK_VALUES = 1024, 2**22
_UNCHANGED = 1e-5  # float32 passes of one network differ by less


def from_arrays(
    train_features: Any,
    test_features: Any,
    test_labels: Any,
    test_outputs: Any,
    *,
    task: str | None = None,
    initial_features: Any = None,
    subsample: int | None = None,
    seed: int = 0,
) -> FeatureAnalysis:
    """Analyse features from any framework. Each array has a row for each example.

    Args:
        train_features: give the eigenvalues and eigenfunctions. Further axes are flattened, and
            a memory-mapped array is read a block at a time.
        test_features: held-out examples, on which everything else is measured.
        test_labels: classes, or targets for regression.
        test_outputs: the model's outputs, before any softmax.
        task: "classification" or "regression". By default the labels and outputs decide.
        initial_features: `test_features` before training, to recognise coefficient learning.
        subsample: use the Gram form on this many random examples. By default only layers wider
            than 4,096 do, on up to 2,048 examples.
        seed: picks that subsample.

    >>> labels = np.arange(300) % 3
    >>> collapsed = np.eye(3)[labels]
    >>> result = from_arrays(collapsed, collapsed, labels, collapsed)
    >>> result.regime, result.cumulative_quality.round(2).tolist()
    ('minimum', [0.33, 0.67, 1.0])
    """
    (subsample, seed), task = sampling_options(subsample, seed), stated_task(task)
    train, test = _table("train_features", train_features), _table("test_features", test_features)
    outputs, labels = _table("test_outputs", test_outputs), label_array("test_labels", test_labels)
    for name, array in (("test_labels", labels), ("test_outputs", outputs)):
        if array.shape[:1] != test.shape[:1]:
            raise InputError(
                f"test_features has {len(test):,} rows, but {name} has shape {tuple(array.shape)}."
            )
    if _width(train) != _width(test):
        raise InputError(
            f"train_features has {_width(train):,} columns and test_features {_width(test):,}. "
            "Each needs a row for each example and a column for each feature."
        )
    changed = None
    if initial_features is not None:
        initial = _table("initial_features", initial_features)
        if tuple(initial.shape) != tuple(test.shape):
            raise InputError(
                f"initial_features must have test_features' shape, {tuple(test.shape)}, "
                f"not {tuple(initial.shape)}."
            )
        blocks = _blocks("initial_features", initial), _blocks("test_features", test)
        changed = any(map(differ, *blocks))

    def test_blocks() -> Iterator[Observed]:
        start = 0
        for features in _blocks("test_features", test):
            rows = slice(start, start := start + len(features))
            yield Observed(features, as_rows("test_outputs", outputs[rows]), labels[rows])

    spectrum = fit_spectrum(_blocks("train_features", train), subsample, seed)
    result = measure(spectrum, test_blocks(), partial(_blocks, "x"), subsample, seed, task)
    return replace(result, features_changed=changed)


def sampling_options(subsample: Any, seed: Any) -> tuple[int | None, int]:
    size = None if subsample is None else whole_number("subsample", subsample, 2, 50_000)
    return size, seed_number(seed)


def differ(before: np.ndarray, after: np.ndarray) -> bool:
    return before.shape != after.shape or norm(after - before) > _UNCHANGED * norm(before)


def as_rows(name: str, values: Any) -> np.ndarray:
    """Finite float32 or float64 values, flattened to a row for each example."""
    try:
        array = numeric_array(name, values)
    except InputError as error:  # an index within the block would mislead
        raise InputError(str(error).partition(" at index")[0].rstrip(".") + ".") from None
    single = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    array = array.astype(np.float32 if single else np.float64, copy=False)
    return array.reshape(len(array), _width(array))


def _table(name: str, values: Any) -> Any:
    """Something that can be sliced by rows, without loading what is on disk."""
    if hasattr(values, "iloc") or not hasattr(values, "shape"):
        values = numeric_array(name, values)
    if not len(values.shape) or 0 in values.shape:
        raise InputError(f"{name} needs a row for each example, not shape {tuple(values.shape)}.")
    return values


def _width(values: Any) -> int:
    return math.prod(values.shape[1:])


def _blocks(name: str, values: Any) -> Iterator[np.ndarray]:
    values = _table(name, values)
    step = min(max(_BLOCK_VALUES // _width(values), 1), _BLOCK_ROWS)
    for start in range(0, values.shape[0], step):
        yield as_rows(name, values[start : start + step])
