"""What `train` learns from: rows of a data set, a text, or a folder of images."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from occamlab._core.arguments import true_or_false
from occamlab._core.errors import InputError
from occamlab.data import load
from occamlab.data.readers import image_folder
from occamlab.data.readers.text import is_text_file, read_text
from occamlab.models.reading.adapting import adapt_split
from occamlab.models.zoo.language import CharacterTransformer
from occamlab.training.examples import Arrays, Examples
from occamlab.workflows.format_1 import format_1_split
from occamlab.workflows.task import is_transformer, views

_CONTEXT, _IMAGE_SIZE = 64, 224


@dataclass(frozen=True)
class Material:
    """`shapes` are the views of one input to offer the model. `augment` is for the loop.

    `model` is the given model, or the default one, as it suits these inputs.
    """

    model: Any
    name: str
    kind: str
    train: Examples
    test: Examples
    classes: tuple[str, ...]
    shapes: list[tuple[int, ...]]
    scaling: str
    notes: tuple[str, ...] = ()
    augment: tuple[int, ...] | None = None
    indexed: bool = False


def read_material(
    model: Any,
    data: Any,
    *,
    test: Any,
    augment: bool,
    context: int | None,
    image_size: int | None,
    seed: int,
    format_1: bool = False,
) -> Material:
    """With `format_1`, the rows and columns are those that a run stored in that format had."""
    is_path = isinstance(data, str | os.PathLike)
    augment = true_or_false("augment", augment)
    if context is not None or (is_transformer(model) and not _holds_texts(data)):
        if not is_path or not os.path.isfile(os.path.expanduser(data)):
            given = repr(os.fspath(data)) if is_path else f"a {type(data).__name__}"
            raise InputError(f"A language model trains on a text file, and {given} is not a file.")
        _refuse("text", test=test, augment=augment or None, image_size=image_size)
        if context is None:
            own = isinstance(model, CharacterTransformer)
            context = model.positions.num_embeddings if own else _CONTEXT
        return _text("transformer" if model is None else model, Path(data), context)
    if is_path and image_folder.is_image_folder(data):
        _refuse("an image folder, whose test set is val/", test=test)
        size = _IMAGE_SIZE if image_size is None else image_size
        return _images("mlp" if model is None else model, Path(data), size, augment)
    _refuse("data other than a folder with train/ and val/", image_size=image_size)
    try:
        return _rows(model, data, test, augment, seed, format_1)
    except InputError as error:
        if is_path and os.path.isfile(data) and Path(data).suffix.lower() in (".txt", ".md"):
            raise InputError(f"{error} To read it as text, use the transformer model.") from error
        raise


def _holds_texts(data: Any) -> bool:
    """Whether the transformer is to classify rows. A table is never read as one long text."""
    if isinstance(data, str | os.PathLike):
        return os.path.isfile(os.path.expanduser(data)) and not is_text_file(data)
    return load(data).texts is not None


def _text(model: Any, path: Path, context: int) -> Material:
    text = read_text(path, context=context)
    return Material(
        model=model,
        name=path.name,
        kind="text",
        train=text.train,
        test=text.test,
        classes=tuple(text.characters),
        shapes=[(text.train.context,)],
        scaling="Each character is a token, numbered in the order of Unicode.",
        notes=text.notes,
    )


def _images(model: Any, path: Path, size: int, augment: bool) -> Material:
    train, test = image_folder.read_image_folder(path, size=size, augment=augment)
    shapes: list[tuple[int, ...]] = [(3, train.size, train.size)]
    name = path.expanduser().resolve().name
    scaling = image_folder.SCALING
    return Material(model, name, "image folder", train, test, train.classes, shapes, scaling)


def _rows(model: Any, data: Any, test: Any, augment: bool, seed: int, format_1: bool) -> Material:
    data = load(data)
    if is_transformer(model) and data.texts is None:
        raise InputError(
            f"The transformer takes text, but {data.name} has no text column. Name one with --text."
        )
    split = format_1_split(data, seed, test) if format_1 else data.split(seed, test=test)
    model, (train, held_out) = adapt_split(model, split)
    shape = train.x.shape[1:]
    image = train.image_shape or (shape if len(shape) == 3 else None)
    if augment and image is None:
        raise InputError(
            "augment crops and flips images of shape (channels, height, width), but each input "
            f"of {train.name} has shape {shape}."
        )
    return Material(
        name=train.name,
        kind=train.kind,
        train=Arrays(train.x, train.y),
        test=Arrays(held_out.x, held_out.y),
        classes=train.classes,
        shapes=views(train),
        scaling=train.scaling,
        notes=train.notes,
        augment=image if augment else None,
        model=model,
        indexed=train.indexed,
    )


def _refuse(kind: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} does not apply to {kind}.")
