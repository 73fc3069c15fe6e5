"""Telling what a source of data is, and handing it to its reader."""

import difflib
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from occamlab._core.arguments import whole_number
from occamlab._core.errors import InputError
from occamlab._core.messages import listing, quoted
from occamlab.data import graphs, limits
from occamlab.data.dataset import DEFAULT_TOKENS, Dataset, TextChoice
from occamlab.data.labels import require_classes
from occamlab.data.readers import arrays, downloads, graph_files, image_folder, images, synthetic
from occamlab.data.readers.formats import parquet_parts, read_table
from occamlab.data.readers.npz import from_npz
from occamlab.data.readers.opening import reading
from occamlab.data.readers.torch_datasets import from_torch
from occamlab.data.tables import build
from occamlab.data.tables.table import from_frame, is_frame
from occamlab.data.tokens import as_texts, text_dataset

NAMES = ("digits", "boolean", "gaussian", *downloads.RELEASES)


def load(
    source: Any,
    *,
    target: str | None = None,
    text: str | Literal[False] | None = None,
    max_tokens: int | None = None,
) -> Dataset:
    """Read a classification data set.

    Args:
        source: a name ("digits", "mnist", "fashion-mnist", "cifar-10", "cifar-100",
            "boolean:n=7", "gaussian:rows=1000,dim=256"); a folder of MNIST or CIFAR files; a CSV,
            TSV, Excel, ODS, Parquet, JSON, ARFF, LIBSVM or npz file; a folder with Parquet parts or
            a graph; a pandas, Polars or Arrow table; a torch Dataset; or an `(x, y)` pair, whose
            `x` may also be a table, texts or a dictionary of arrays.
        target: the label column of a table, where it is not obvious. Also the label array of an
            npz file, the rule for "boolean", and "fine" or "coarse" for CIFAR-100.
        text: the column of a table to read as tokens, or False for none. By default, prose is
            read if its name says so ("text", "review") or no other column is usable.
        max_tokens: where a text is cut (128).

    >>> load("digits")
    Dataset('digits', x: (1797, 64), 10 classes)
    """
    if not (isinstance(text, str | None) or text is False) or text == "":
        raise InputError(f"text must be a column's name or False, not {text!r}.")
    most = DEFAULT_TOKENS if max_tokens is None else max_tokens
    most = whole_number("max_tokens", most, 1, limits.MAX_TOKENS)
    data = read(source, None if target is None else str(target), TextChoice(text, most))
    if (text or max_tokens) and (data.texts is None or data is source):
        option = "text" if text else "max_tokens"
        raise InputError(f"{option} does not apply: no text was read from {data.name}.")
    if data is not source:
        require_classes(data)
        build.require_inputs(data, data.name)
    return data


def read(source: Any, target: str | None, text: TextChoice, like: Dataset | None = None) -> Dataset:
    """`load` without the checks that a small test set may fail. `like` is its training set."""
    wanted = target or (like.target if like else None)
    if isinstance(source, str) and (name := _built_in_name(source)):
        return _read_name(name, source, target, wanted)
    if isinstance(source, str | os.PathLike):
        return _read_path(source, target, wanted, text, like is None)
    if isinstance(source, Dataset):
        return _without_choice(source, target)
    if isinstance(source, tuple | list) and len(source) == 2:
        return _without_choice(_read_pair(source[0], source[1], text, like is None), target)
    if is_frame(source):
        return build.from_table(from_frame(source), wanted, text, like is None)
    if hasattr(source, "edge_index"):
        return _without_choice(graphs.from_geometric(source), target)
    torch = sys.modules.get("torch")  # if it was never imported, this is no torch object
    if torch is not None and isinstance(source, torch.utils.data.DataLoader):
        raise InputError("Pass the DataLoader's data set, `loader.dataset`, not the loader.")
    if torch is not None and isinstance(source, torch.utils.data.Dataset):
        return _without_choice(from_torch(source), target)
    raise InputError(
        f"Cannot read data from an object of type {type(source).__name__}. Pass a name, a path, "
        "a pandas, Polars or Arrow table, an (x, y) pair or a torch Dataset."
    )


def _read_pair(x: Any, y: Any, text: TextChoice, encode: bool) -> Dataset:
    if is_frame(x):
        return build.from_pair(x, y, text, encode)
    if isinstance(x, Mapping):
        return arrays.from_dictionary(x, y)
    if text.column is False or (texts := as_texts(x)) is None:
        return arrays.from_pair(x, y)
    indices, classes, notes = arrays.read_labels(y, len(texts))
    return text_dataset(texts, indices, classes, text, notes)


def _without_choice(data: Dataset, target: str | None) -> Dataset:
    if target is not None and target != data.target:
        raise InputError(
            f"The target {quoted(target)} does not apply: {data.name} already has its labels."
        )
    return data


def _built_in_name(source: str) -> str | None:
    spelled = re.sub(r"[-_ ]", "", source.partition(":")[0].lower())
    name = next((name for name in NAMES if name.replace("-", "") == spelled), None)
    # Someone who types the name of a folder of MNIST files means that folder, not a download.
    if name in downloads.RELEASES and images.holds_images(Path(source)):
        return None
    return name


def _read_name(name: str, source: str, target: str | None, wanted: str | None) -> Dataset:
    if name == "boolean":
        return synthetic.boolean(source, target)
    if name == "gaussian":
        return _without_choice(synthetic.gaussian(source), target)
    if source.partition(":")[2].strip():
        raise InputError(f"{name} takes no options, but got {quoted(source)}.")
    if name == "digits":
        return _without_choice(images.digits(), target)
    return _without_choice(images.read_folder(downloads.fetch(name), wanted), target)


def _read_path(
    source: Any, target: str | None, wanted: str | None, text: TextChoice, encode: bool
) -> Dataset:
    path = Path(os.path.expanduser(source))
    if not os.fspath(source) or not os.path.exists(path):
        raise InputError(_not_found(os.fspath(source), path))
    if path.suffix.lower() == ".npz":
        return replace(from_npz(path, wanted), target=target)
    if path.is_dir():
        with reading(path, "a folder of data"):
            if edges := graph_files.find_file(path, "edges"):
                return graph_files.read_graph(path, edges, wanted)
            if images.holds_images(path):
                return _without_choice(images.read_folder(path, wanted), target)
            if not parquet_parts(path):
                raise InputError(_unread_folder(path))
    return build.from_table(read_table(path), wanted, text, encode)


def _unread_folder(path: Path) -> str:
    if any(file.suffix.lower() in image_folder.SUFFIXES for file in path.rglob("*")):
        return (
            f"{path} is a folder of image files. Only train and features read those, laid out as "
            "train/CLASS/ and val/CLASS/. For the other commands, save arrays in an npz file."
        )
    return (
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
