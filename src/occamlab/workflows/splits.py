"""From what a user names as data to training and test rows: of a table, a text or a folder."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from occamlab._core.arguments import seed_number
from occamlab._core.errors import InputError
from occamlab.data import Dataset, Split, load
from occamlab.data.examples import Examples
from occamlab.data.readers.image_folder import is_image_folder, read_image_folder
from occamlab.data.readers.text import is_text_file, read_windows
from occamlab.models import transformer
from occamlab.models.zoo.language import CharacterTransformer
from occamlab.workflows.format_1 import format_1_split

_CONTEXT, _IMAGE_SIZE = 64, 224


def classifier_data(model: Any, data: Any) -> Dataset:
    """Rows in memory with one label each, as priors and bounds need them."""
    if is_text_file(data):  # before it fails as a table
        require_classifier(model)
    require_classifier(model, data := load(data))
    return data


def sampled_split(
    model: Any,
    data: Any,
    test: Any,
    seed: int,
    *,
    most_rows: int,
    group: Any = None,
    time: Any = None,
    image_size: int | None = None,
) -> Split[Dataset]:
    """Rows in memory, of any source. Arrays and tables come whole.

    Of a source that is read row by row, both parts together are a random sample of at most
    `most_rows`, and each has its true size in `source_size`.
    """
    if isinstance(data, str | os.PathLike) and is_image_folder(data):
        split = training_split(model, data, test, seed, image_size=image_size or 64)
        parts = []
        for part, share in zip(split, (0.8, 0.2), strict=True):
            rows = np.random.default_rng(seed).permutation(len(part))[: int(share * most_rows)]
            known = {each.name: getattr(part, each.name) for each in fields(Examples)}
            parts.append(Dataset(*part.take(rows), **known | {"source_size": len(part)}))
        return Split(*parts)
    tags = {name: tag for name, tag in (("group", group), ("time", time)) if tag is not None}
    return load(classifier_data(model, data), **tags).split(seed, test=test)


def training_split(
    model: Any,
    data: Any,
    test: Any,
    seed: int,
    *,
    augment: bool = False,
    context: int | None = None,
    image_size: int | None = None,
    format_1: bool = False,
) -> Split:
    """With `format_1`, the rows and columns are those that a run stored in that format had."""
    seed, is_path = seed_number(seed), isinstance(data, str | os.PathLike)
    is_file = is_path and os.path.isfile(os.path.expanduser(data))
    if context is not None or (is_transformer(model) and not _holds_texts(data, is_path, is_file)):
        if not is_file:
            given = repr(os.fspath(data)) if is_path else f"a {type(data).__name__}"
            raise InputError(f"A language model trains on a text file, and {given} is not a file.")
        _refuse("text", test=test, augment=augment or None, image_size=image_size)
        if context is None:
            own = isinstance(model, CharacterTransformer)
            context = model.positions.num_embeddings if own else _CONTEXT
        return read_windows(data, context=context)
    if is_path and is_image_folder(data):
        _refuse("an image folder, whose test set is val/", test=test)
        size = _IMAGE_SIZE if image_size is None else image_size
        return read_image_folder(data, size=size, augment=augment)
    _refuse("data other than a folder with train/ and val/", image_size=image_size)
    try:
        rows = load(data)
        if is_transformer(model) and rows.texts is None:
            raise InputError(
                f"The transformer takes text, but {rows.name} has no text column. Name one with "
                "--text."
            )
        return format_1_split(rows, seed, test) if format_1 else rows.split(seed, test=test)
    except InputError as error:
        if is_file and Path(data).suffix.lower() in (".txt", ".md"):
            raise InputError(f"{error} To read it as text, use the transformer model.") from error
        raise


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


def _holds_texts(data: Any, is_path: bool, is_file: bool) -> bool:
    """Whether the transformer is to classify rows. A table is never read as one long text."""
    return (is_file and not is_text_file(data)) if is_path else load(data).texts is not None


def _refuse(kind: str, **options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} does not apply to {kind}.")
