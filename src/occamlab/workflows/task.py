"""Fitting a model to a data set: the shape of the inputs, and the two-class task."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from occamlab.data import Dataset, Split
from occamlab.errors import InputError
from occamlab.estimate import Estimate
from occamlab.models import Gaussian, transformer
from occamlab.models.adapting import adapt_split
from occamlab.models.language import CharacterTransformer
from occamlab.models.network import Network, ShapeError, read

_REFERENCE_ROWS = 128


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


def fit_task(model: Any, split: Split, init: Gaussian | None) -> Task:
    """Read the model on the first view of the inputs that it accepts."""
    model, split = adapt_split(model, split)
    refusals = []
    for shape in views(split.train):
        try:
            network = read_network(model, split, shape, init, outputs=1)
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
    model: Any, split: Split, shape: tuple[int, ...], init: Gaussian | None, outputs: int
) -> Network:
    # The last rows, so that BatchNorm's statistics avoid the bound's sample where they can.
    reference = split.train.x[-_REFERENCE_ROWS:]
    return read(model, reference.reshape(-1, *shape), init=init, outputs=outputs)


def is_transformer(model: Any) -> bool:
    """Whether this is the built-in language model, in any of its spellings."""
    if isinstance(model, str):
        return model.partition(":")[0].strip().lower() == "transformer"
    return getattr(model, "func", model) is transformer or isinstance(model, CharacterTransformer)


def majority_error(train_labels: np.ndarray, test_labels: np.ndarray) -> Estimate:
    """The error, over all rows, of always answering the commonest training label."""
    labels = np.concatenate([train_labels, test_labels])
    wrong = labels != np.bincount(train_labels).argmax()
    return counted_rate(float(wrong.mean()), len(wrong), "all rows")


def counted_rate(share: float, total: int, rows: str) -> Estimate:
    """A share of `total` rows with its binomial error, which is never less than one row's."""
    mistakes = round(share * total)
    stderr = math.sqrt(max(mistakes, 1) * max(total - mistakes, 1) / total) / total
    return Estimate(mistakes / total, stderr, f"counted on {rows}")


def views(data: Dataset) -> list[tuple[int, ...]]:
    shape = data.x.shape[1:]
    if data.indexed:
        return [shape]
    image = data.image_shape or ((1, *shape) if len(shape) == 2 else shape)
    views = [shape, image, (math.prod(shape),)]
    return list(dict.fromkeys(views))
