"""A table and its labels as a `Dataset`."""

import io
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from occamlab.data import arrays, limits
from occamlab.data.dataset import Dataset, TextChoice
from occamlab.data.image_folder import open_image
from occamlab.data.tables import roles
from occamlab.data.tables.columns import Text, read_column
from occamlab.data.tables.encoding import Encoding, fit_encoding
from occamlab.data.tables.table import Table, from_frame, in_parallel
from occamlab.data.tables.target import choose_target, read_classes
from occamlab.data.tokens import text_dataset
from occamlab.errors import InputError
from occamlab.messages import listing, quoted

_PROSE_WORDS, _PHRASE_WORDS = 8, 2


def from_table(table: Table, target: str | None, text: TextChoice, encode: bool = True) -> Dataset:
    if not len(table.lines) or not table.cells:
        raise InputError(f"{table.name} has no {'columns' if len(table.lines) else 'rows'}.")
    unnamed = (name for name in table.cells if name.startswith("unnamed "))
    margins = {name for name in unnamed if table.cells[name].unique().to_pylist() in ([""], [None])}
    table = replace(table, cells={n: c for n, c in table.cells.items() if n not in margins})
    label, notes = choose_target(table, target)
    rows, y, classes, label_notes = read_classes(table, label)
    return _dataset(table, rows, y, classes, label, [*notes, *label_notes], text, encode)


def from_pair(frame: Any, labels: Any, text: TextChoice, encode: bool = True) -> Dataset:
    table, label = from_frame(frame), getattr(labels, "name", None)
    y, classes, notes = arrays.read_labels(labels, len(frame))
    is_indexed = isinstance(labels, pd.Series) and isinstance(frame, pd.DataFrame)
    if is_indexed and not labels.index.equals(frame.index) and labels.index.isin(frame.index).all():
        raise InputError(
            "x and y have the same index in different orders. Pass y.loc[x.index] to match "
            "rows by index, or y.to_numpy() to match them by position."
        )
    is_label = str(label) in table.cells and table.cells[str(label)].to_pylist() == list(labels)
    name = str(label) if label and (is_label or str(label) not in table.cells) else None
    notes += [f"Left out {quoted(label)}: it is the label."] * is_label
    return _dataset(table, np.arange(len(y)), y, classes, name, notes, text, encode)


def encoded(data: Dataset, rows: str, encoding: Encoding | None = None) -> Dataset:
    """The data with its x, by the given encoding or by one fitted on these `rows` of its own."""
    notes: list[str] = []
    if encoding is None:
        encoding, notes = fit_encoding(data._columns, data._rows)
    x, filled = encoding.encode(data._columns, data._rows)
    scaled = f"numbers were scaled to mean 0 and standard deviation 1 over {rows}"
    kinds = {scaled if s.method == "scale" else "categories are 0 or 1" for s in encoding.steps}
    return replace(
        data,
        x=x,
        encoding=encoding,
        feature_names=encoding.feature_names,
        scaling="; ".join(sorted(kinds, reverse=True)).capitalize() + ".",
        notes=(*data._reading_notes, *notes, *filled),
    )


def comparable(data: Dataset) -> np.ndarray:
    """Rows that are equal where the inputs are. Encoding would make some others equal too."""
    if data.encoding is None:
        return data.x
    parts = (data._columns[step.column].parts[step.part] for step in data.encoding.steps)
    values = [part.codes if isinstance(part, Text) else part for part in parts]
    return np.nan_to_num(np.column_stack(values)[data._rows], copy=False, nan=np.inf)


def require_inputs(data: Dataset, rows: str) -> None:
    if not data.x.size:
        raise InputError(f"No usable input column in {rows}. {' '.join(data.notes)}")


def _dataset(
    table: Table,
    rows: np.ndarray,
    y: np.ndarray,
    classes: tuple[str, ...],
    label: str | None,
    notes: list[str],
    text: TextChoice,
    encode: bool,
) -> Dataset:
    """Without `encode`, the columns are left for another table's encoding to read."""
    notes = [*table.notes, *notes]
    if index := listing(name for name in table.index if name in table.cells and name != label):
        notes.append(f"Left out as the pandas index: {index}. To use it, call reset_index first.")
    inputs = {name: c for name, c in table.cells.items() if name not in (label, *table.index)}
    if not inputs:
        raise InputError(
            f"{table.name} has only one column; a label and at least one input are needed."
        )
    table = replace(table, cells=inputs)
    start = table.test_start and int(np.sum(rows < table.test_start))
    shared: dict[str, Any] = {"name": table.name, "target": label, "_test_start": start}

    def alone(name: str, kind: str) -> tuple[str, ...]:
        others = listing(
            (other for other in inputs if other != name and other != f"{name}.path"), 30
        )
        return (
            *notes,
            f"Read {quoted(name)} as {kind}{others and ', and left out the other columns: '}{others}.",
        )

    def as_tokens(name: str) -> Dataset:
        if inputs[name].type.num_fields:
            raise InputError(f"Column {quoted(name)} holds lists or records, not text.")
        if text.column is None and len(inputs) > 1:
            notes.append("To use every column, give --text none (in Python, text=False).")
        cells = Text.of(inputs[name])[rows]
        texts = cells.spread(cells.levels.to_numpy(zero_copy_only=False), "")
        data = text_dataset(
            texts, y, classes, replace(text, column=name), name="", notes=alone(name, "text")
        )
        return replace(data, **shared)

    if text.column:
        return as_tokens(table.find(text.column, "input column"))
    if images := [name.removesuffix(".bytes") for name in inputs if name.endswith(".bytes")]:
        data = arrays.from_pair(_pixels(inputs[f"{images[0]}.bytes"].take(rows)), y)
        del inputs[f"{images[0]}.bytes"]
        scaling = "Pixels were divided by 255, and images brought to the commonest size."
        return replace(
            data, y=y, classes=classes, scaling=scaling, notes=alone(images[0], "images"), **shared
        )
    read = in_parallel(partial(read_column, table), inputs if encode else (), len(rows))
    columns = dict(zip(inputs, read, strict=False))
    lengths = {name: roles.mean_words(c) for name, c in columns.items() if text.column is None}
    prose = sorted(filter(lengths.get, lengths), key=lambda name: -lengths[name])
    if named := [
        n for n in prose if lengths[n] >= _PROSE_WORDS and roles.words(n) in roles.TEXT_NAMES
    ]:
        return as_tokens(named[0])
    notes += dict.fromkeys(column.note for column in columns.values() if column.note)
    ids = [
        n for i, (n, column) in enumerate(columns.items()) if roles.is_identifier(n, column, not i)
    ]
    data = Dataset(
        x=np.empty((len(y), 0)),
        y=y,
        classes=classes,
        kind="table",
        scaling="",
        _table=table,
        _rows=rows,
        _columns={name: column for name, column in columns.items() if name not in ids},
        _reading_notes=(*notes, *[f"Left out as identifiers: {listing(ids, 30)}."] * bool(ids)),
        **shared,
    )
    data = encoded(data, "all rows")
    is_text = data.encoding and all(step.column in prose for step in data.encoding.steps)
    return as_tokens(prose[0]) if is_text and prose and lengths[prose[0]] >= _PHRASE_WORDS else data


def _pixels(files: Any) -> np.ndarray:
    """Hugging Face's images, each a file's bytes."""
    heads = [Image.open(io.BytesIO(file)) for file in files[:100].to_pylist()]
    (width, height), _ = Counter(image.size for image in heads).most_common(1)[0]
    mode = "L" if all(image.mode in "L1" for image in heads) else "RGB"
    limits.check_values("The images", len(files) * len(mode) * width * height)
    images = (open_image(io.BytesIO(file.as_py())).convert(mode) for file in files)
    pixels = np.stack([np.atleast_3d(image.resize((width, height))) for image in images])
    return pixels.transpose(0, 3, 1, 2) / np.float32(255)
