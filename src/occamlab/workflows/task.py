"""Fitting a model to a data set: the shape of the inputs, and the two-class task."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab.data import Dataset, Split, load
from occamlab.data.readers.text import is_text_file
from occamlab.models import Gaussian, transformer
from occamlab.models.reading.adapting import adapt_split
from occamlab.models.reading.network import Network, ShapeError, read
from occamlab.models.running.devices import Device, checked_device
from occamlab.models.zoo.language import CharacterTransformer

REFERENCE_ROWS = 128


@dataclass(frozen=True)
class Task:
    """A split data set in the shape that the model takes, and the model with one output.

    `model` is the one to read again on this split: for a fixed body, it is the head alone.
    """

    model: Any
    split: Split
    network: Network
    input_shape: tuple[int, ...]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.split.train.classes

    @property
    def first_positive(self) -> int:
        """Classes from this index up are label 1. The rule looks at no input and no result."""
        return len(self.classes) // 2

    def shaped(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), *self.input_shape)

    def binary(self, y: np.ndarray) -> np.ndarray:
        return (y >= self.first_positive).astype(np.int64)


def fit_task(model: Any, split: Split, init: Gaussian | None, device: Device = None) -> Task:
    """Read the model on the first view of the inputs that it accepts."""
    device = checked_device(device)
    model, split = adapt_split(model, split, device)
    refusals = []
    for shape in views(split.train):
        try:
            network = read_network(model, split, shape, init, 1, device)
        except ShapeError as refusal:
            refusals.append(refusal)
            continue
        classes = len(split.train.classes)
        if 1 < network.own_outputs < classes:
            raise InputError(
                f"The model has {network.own_outputs} outputs, but the data has {classes} classes."
            )
        return Task(model, split, network, shape)
    raise refusals[0]


def read_network(
    model: Any,
    split: Split,
    shape: tuple[int, ...],
    init: Gaussian | None,
    outputs: int,
    device: Device,
) -> Network:
    # The last rows, so that BatchNorm's statistics avoid the bound's sample where they can.
    reference = split.train.x[-REFERENCE_ROWS:]
    return read(model, reference.reshape(-1, *shape), init=init, outputs=outputs, device=device)


def classifier_data(model: Any, data: Any) -> Dataset:
    if is_text_file(data):  # before it fails as a table
        require_classifier(model)
    require_classifier(model, data := load(data))
    return data


def require_classifier(model: Any, data: Dataset | None = None) -> None:
    if is_transformer(model) and (data is None or data.texts is None):
        raise InputError(
            "Except on a table with a text column, the transformer is a language model, and the "
            "audit needs one label for each input. "
            "To train it, run: occamlab train FILE.txt --model transformer"
        )


def is_transformer(model: Any) -> bool:
    """Whether this is the built-in language model, in any of its spellings."""
    if isinstance(model, str):
        return model.partition(":")[0].strip().lower() == "transformer"
    return getattr(model, "func", model) is transformer or isinstance(model, CharacterTransformer)


def views(data: Dataset) -> list[tuple[int, ...]]:
    shape = data.x.shape[1:]
    if data.indexed:
        return [shape]
    image = data.image_shape or ((1, *shape) if len(shape) == 2 else shape)
    views = [shape, image, (math.prod(shape),)]
    return list(dict.fromkeys(views))
