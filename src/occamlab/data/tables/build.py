"""A table and its labels as a `Dataset`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from occamlab._core.errors import InputError
from occamlab._core.messages import listing, quoted
from occamlab.data.dataset import Dataset, TextChoice
from occamlab.data.encoding import roles
from occamlab.data.encoding.categories import Categories
from occamlab.data.encoding.columns import read_column
from occamlab.data.encoding.encoding import Encoding, fit_encoding
from occamlab.data.labels import CONVENTIONAL_NAMES
from occamlab.data.readers import arrays
from occamlab.data.readers.image_folder import decode_images
from occamlab.data.tables.table import Table, from_frame, in_parallel
from occamlab.data.tables.target import choose_target, read_classes
from occamlab.data.tokens import text_dataset

_PROSE_WORDS, _PHRASE_WORDS = 8, 2


def from_table(table: Table, target: str | None, text: TextChoice, encode: bool) -> Dataset:
    unnamed = (name for name in table.cells if name.startswith("unnamed "))
    margins = {name for name in unnamed if table.cells[name].unique().to_pylist() in ([""], [None])}
    table = replace(table, cells={n: c for n, c in table.cells.items() if n not in margins})
    label, notes = choose_target(table, target)
    rows, y, classes, label_notes = read_classes(table, label)
    return _with_inputs(
        _labelled(table, rows, y, classes, label, notes + label_notes), text, encode
    )


def from_pair(frame: Any, labels: Any, text: TextChoice, encode: bool) -> Dataset:
    table, label = from_frame(frame), getattr(labels, "name", getattr(labels, "_name", None))
    y, classes, notes = arrays.read_labels(labels, len(frame))
    is_indexed = isinstance(labels, pd.Series) and isinstance(frame, pd.DataFrame)
    if is_indexed and not labels.index.equals(frame.index) and labels.index.isin(frame.index).all():
        raise InputError(
            "x and y have the same index in different orders. Pass y.loc[x.index] to match "
            "rows by index, or y.to_numpy() to match them by position."
        )
    name = None if label is None else str(label)
    for column in table.cells.keys() & ({name} if name else set(CONVENTIONAL_NAMES)):
        codes = Categories.of(table.cells[column]).codes
        if np.array_equal(pd.factorize(codes)[0], pd.factorize(y)[0]):
            notes.append(f"Left out {quoted(name := column)}: it is the label.")
            break
    else:
        name = None if name in table.cells else name
    return _with_inputs(_labelled(table, np.arange(len(y)), y, classes, name, notes), text, encode)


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
    steps = (
        step
        for step in data.encoding.steps
        if not step.part.endswith(("sin)", "cos)", "(no date)"))
    )
    parts = (data._columns[step.column].parts[step.part] for step in steps)
    values = [part.codes if isinstance(part, Categories) else part for part in parts]
    return np.nan_to_num(np.column_stack(values)[data._rows], copy=False, nan=np.inf)


def require_inputs(data: Dataset, rows: str) -> None:
    if not data.x.size:
        raise InputError(f"No usable input column in {rows}. {' '.join(data.notes)}")


def _labelled(
    table: Table, rows: Any, y: Any, classes: tuple[str, ...], label: str | None, notes: list[str]
) -> Dataset:
    """A data set that has no inputs yet, and whose table has only the columns for them."""
    if index := listing(name for name in table.index if name in table.cells and name != label):
        notes.append(f"Left out as the pandas index: {index}. To use it, call reset_index first.")
    if not (inputs := {n: c for n, c in table.cells.items() if n not in (label, *table.index)}):
        raise InputError(f"{table.name} has only one column; a label and an input are needed.")
    start = int(np.sum(rows < (table.test_start or 0)))
    return Dataset(
        x=np.empty((len(y), 0)),
        y=y,
        classes=classes,
        name=table.name,
        kind="table",
        scaling="",
        target=label,
        _test_start=start if 0 < start < len(rows) else None,
        _table=replace(table, cells=inputs),
        _rows=rows,
        _reading_notes=(*table.notes, *notes),
    )


def _with_inputs(data: Dataset, text: TextChoice, encode: bool) -> Dataset:
    """Without `encode`, the columns are left for another table's encoding to read."""
    table = data._table
    assert table is not None
    if text.column:
        return _as_tokens(data, table, table.find(text.column, "input column"), text)
    for name, files in table.cells.items():
        if name.endswith(".bytes") and pa.types.is_binary(files.type):  # Hugging Face's images
            images = arrays.from_pair(decode_images(name, files.take(data._rows)), data.y)
            scaling = "Pixels were divided by 255, and images brought to the commonest size."
            return _instead(replace(images, scaling=scaling), data, name.removesuffix(".bytes"))
    if not encode:
        return data
    read = in_parallel(partial(read_column, table), table.cells, len(data))
    columns, first = dict(zip(table.cells, read, strict=True)), next(iter(table.cells))
    lengths = {name: roles.mean_words(c) for name, c in columns.items() if text.column is None}
    prose = sorted(filter(lengths.get, lengths), key=lambda name: -lengths[name])
    for name in prose:
        if lengths[name] >= _PROSE_WORDS and roles.words(name) in roles.TEXT_NAMES:
            return _as_tokens(data, table, name, text)
    notes = [*data._reading_notes, *dict.fromkeys(column.note for column in read if column.note)]
    if ids := [name for name, c in columns.items() if roles.is_identifier(name, c, name == first)]:
        notes.append(f"Left out as identifiers: {listing(ids, 30)}.")
    if first not in ids and roles.counts_rows(columns[first]):
        notes.append(f"{quoted(first)} rises by 1 in each row. If it only numbers them, remove it.")
    columns = {name: column for name, column in columns.items() if name not in ids}
    whole = encoded(replace(data, _columns=columns, _reading_notes=tuple(notes)), "all rows")
    has_only_prose = whole.encoding and whole.encoding.readings.keys() <= {*prose}
    if has_only_prose and prose and lengths[prose[0]] >= _PHRASE_WORDS:
        return _as_tokens(data, table, prose[0], text)
    return whole


def _as_tokens(data: Dataset, table: Table, name: str, text: TextChoice) -> Dataset:
    if pa.types.is_nested(table.cells[name].type):
        raise InputError(f"Column {quoted(name)} holds lists or records, not text.")
    cells = Categories.of(table.cells[name])[data._rows]
    texts = cells.spread(cells.levels.to_numpy(zero_copy_only=False), "")
    advice = ["To use every column, give --text none (in Python, text=False)."]
    notes = advice if text.column is None and len(table.cells) > 1 else []
    tokens = text_dataset(texts, data.y, data.classes, replace(text, column=name), notes=notes)
    return _instead(tokens, data, name)


def _instead(inputs: Dataset, data: Dataset, name: str) -> Dataset:
    """One column's tokens or images in place of the table's columns."""
    assert data._table is not None
    note = f"Read {quoted(name)} as {'text' if inputs.kind == 'tokens' else 'images'}"
    if others := [c for c in data._table.cells if c != name and not c.startswith(f"{name}.")]:
        note += f", and left out the other columns: {listing(others, 30)}"
    kept = {key: getattr(data, key) for key in ("y", "classes", "name", "target", "_test_start")}
    return replace(inputs, notes=(*data._reading_notes, f"{note}.", *inputs.notes), **kept)
