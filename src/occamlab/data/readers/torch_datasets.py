"""A torch Dataset of (input, label) pairs, read once into arrays."""

from typing import Any

import numpy as np

from occamlab._core.arguments import check_values, numeric_array
from occamlab._core.errors import InputError
from occamlab.counts.running.progress import progress
from occamlab.data.examples import Arrays
from occamlab.data.readers.arrays import from_pair


def from_torch(source: Any) -> Arrays:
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
            check_values("The data set", (total or row + 1) * inputs[0].size)
            labels.append(y.tolist() if hasattr(y, "tolist") else y)
            advance(1)
    return inputs, labels
