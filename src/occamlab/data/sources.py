"""Telling what a source of data is, and handing it to its reader."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from occamlab._core.errors import InputError
from occamlab._core.messages import listing, quoted
from occamlab.data import folders, graph_folder, graphs, tabular
from occamlab.data.encoding.tokens import TextChoice, as_texts, with_tokens
from occamlab.data.examples import Arrays
from occamlab.data.labels import LabelChoice, as_task, read_labels
from occamlab.data.readers import arrays, downloads, image_folder, images, synthetic
from occamlab.data.readers.formats import parquet_parts, read_table
from occamlab.data.readers.graph_sheets import find_file
from occamlab.data.readers.items import shapes_of
from occamlab.data.readers.loaders import is_torch_source, tensor_pair
from occamlab.data.readers.npz import from_npz
from occamlab.data.readers.opening import reading
from occamlab.data.readers.rows import SourceRows
from occamlab.data.readers.table import RawTable, from_frame, is_frame

NAMES = ("digits", "boolean", "gaussian", *downloads.RELEASES)


def read(source: Any, labels: LabelChoice, text: TextChoice, like: Arrays | None = None) -> Arrays:
    """`load` without the checks that a small test set may fail. `like` is its training set."""
    asked = labels.columns
    if like is not None:
        several = like.targets if like.table and {*like.targets} <= like.table.cells.keys() else ()
        labels = LabelChoice((like.target,) if like.target else several, like.task)
    if isinstance(source, str) and _built_in_name(source) == "boolean":
        return as_task(synthetic.boolean(source, None if like else labels.column), labels.task)
    is_pair = isinstance(source, tuple | list) and len(source) == 2
    if is_pair:
        data: RawTable | Arrays = _read_pair(source[0], source[1], labels, text, not like)
    elif isinstance(source, SourceRows) or is_torch_source(source):
        data = _read_torch(source, labels, text, like)
    else:
        data = _open(source, labels, like)
    if isinstance(data, RawTable):
        return tabular.from_table(data, labels, text, like)
    if asked not in ((), (data.target,), data.targets):
        raise InputError(
            f"The target {listing(asked)} does not apply: {data.name} already has its labels."
        )
    return as_task(data, labels.task)


def _open(source: Any, labels: LabelChoice, like: Arrays | None) -> RawTable | Arrays:
    if is_image_source(source):
        size = like.image_shape[1] if like and like.image_shape else None
        return folders.read_whole(source, size)
    if isinstance(source, str) and (name := _built_in_name(source)):
        if name == "gaussian":
            return synthetic.gaussian(source)
        if source.partition(":")[2].strip():
            raise InputError(f"{name} takes no options, but got {quoted(source)}.")
        return images.digits() if name == "digits" else _read_path(downloads.fetch(name), labels)
    if isinstance(source, str | os.PathLike):
        return _read_path(source, labels)
    if isinstance(source, Arrays):
        return source
    if is_frame(source):
        return from_frame(source)
    if hasattr(source, "edge_index"):
        return graphs.from_geometric(source, labels.task)
    raise InputError(
        f"Cannot read data from an object of type {type(source).__name__}. Pass a name, a path, "
        "a pandas, Polars or Arrow table, an (x, y) pair, a torch Dataset or a DataLoader."
    )


def _read_torch(source: Any, labels: LabelChoice, text: TextChoice, like: Arrays | None) -> Arrays:
    if tensors := tensor_pair(source):
        return arrays.from_pair(*tensors, type(source).__name__, labels.task)
    rows = source
    if not isinstance(rows, SourceRows):
        shape = like.image_shape if like else None
        rows = SourceRows(
            source, "load", target=labels.column, image_shape=shape, is_test=bool(like)
        )
    data = _read_pair(*rows.whole(shapes_of(like) if like else None), labels, text, not like)
    return rows.described(data)


def is_image_source(source: Any) -> bool:
    """Whether this names a folder of images, and no built-in set or other kind of folder."""
    if not isinstance(source, str | os.PathLike) or not image_folder.is_image_folder(source):
        return False
    path = Path(os.path.expanduser(source))
    if isinstance(source, str) and _built_in_name(source) and not (path / "train").is_dir():
        return False
    with reading(path, "a folder of data"):
        has_parts = any(path.glob("*.parquet")) or any(path.glob("*/*.parquet"))
        return not (has_parts or find_file(path, "edges") or images.find_sets(path))


def _read_pair(x: Any, y: Any, labels: LabelChoice, text: TextChoice, encode: bool) -> Arrays:
    if is_frame(x):
        return tabular.from_pair(x, y, labels, text, encode)
    if isinstance(x, Mapping):
        return arrays.from_dictionary(x, y, labels.task)
    if text.column is False or (texts := as_texts(x)) is None:
        return arrays.from_pair(x, y, task=labels.task)
    return with_tokens(replace(read_labels(y, len(texts), labels.task), name="texts"), texts, text)


def _built_in_name(source: str) -> str | None:
    spelled = re.sub(r"[-_ ]", "", source.partition(":")[0].lower())
    name = next((name for name in NAMES if name.replace("-", "") == spelled), None)
    # Someone who types the name of a folder of MNIST files means that folder, not a download.
    return None if name in downloads.RELEASES and images.find_sets(Path(source)) else name


def _read_path(source: Any, labels: LabelChoice) -> RawTable | Arrays:
    path = Path(os.path.expanduser(source))
    if not os.fspath(source) or not os.path.exists(path):
        raise InputError(_not_found(os.fspath(source), path))
    if path.suffix.lower() == ".npz":
        return from_npz(path, labels)
    if not path.is_dir():
        return read_table(path)
    with reading(path, "a folder of data"):
        if edges := find_file(path, "edges"):
            return graph_folder.read_graph(path, edges, labels.column, labels.task)
        if len(sets := images.find_sets(path)) > 1:
            raise InputError(f"{path} holds several data sets; pass one of {listing(sets)}.")
        if sets:
            return images.read_set(sets[0], labels.column)
        if parquet_parts(path):
            return read_table(path)
        if any(file.suffix.lower() in image_folder.SUFFIXES for file in path.rglob("*")):
            raise InputError(
                f"The images in {path} have no labels. Put them in a folder for each class."
            )
    raise InputError(
        f"The folder {path} holds no Parquet parts, graph (edges.txt), MNIST files or CIFAR files. "
        "For a table, pass the file itself."
    )


def _not_found(text: str, path: Path) -> str:
    if "://" in text:
        return f"{text} is a web address. Download the file and pass its path."
    try:
        beside = [str(path.with_name(name)) for name in os.listdir(path.parent)]
    except (OSError, ValueError):
        beside = []
    near = difflib.get_close_matches(text.partition(":")[0], [*NAMES, *beside], n=1, cutoff=0.8)
    hint = f"Did you mean {near[0]!r}?" if near else f"The built-in names are {listing(NAMES)}."
    return f"No such file, folder or built-in data set: {text!r}. {hint}"
