"""A table and its labels as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from occamlab.data import limits
from occamlab.data.arrays import read_labels
from occamlab.data.dataset import Dataset, TextChoice
from occamlab.data.labels import CONVENTIONAL_NAMES, index_classes, lookalike_notes
from occamlab.data.tables import cells, prose
from occamlab.data.tables.columns import Column, column_names, text_column, type_columns
from occamlab.data.tables.encoding import Encoding
from occamlab.data.tables.grid import Grid
from occamlab.data.tables.target import choose_target
from occamlab.data.tokens import text_dataset
from occamlab.errors import InputError
from occamlab.messages import counted, listing, quoted

NO_TEXT = TextChoice(False)


def from_frame(frame: pd.DataFrame, target: str | None, text: TextChoice = NO_TEXT) -> Dataset:
    return from_grid(Grid("DataFrame", frame), target, text)


def from_grid(grid: Grid, target: str | None, text: TextChoice = NO_TEXT) -> Dataset:
    grid = _with_label_index(grid, target)
    columns = _text_columns(grid)
    label, notes = choose_target(grid.name, columns, target)
    labelled = label.codes >= 0
    if not labelled.any():
        raise InputError(f"{grid.name} has no rows with a label in {quoted(label.name)}.")
    y, classes = index_classes(label.codes[labelled], label.texts())
    if not labelled.all():
        cells_dropped = grid.frame.iloc[~labelled, columns.index(label)]
        spellings = listing(sorted({c for c in cells_dropped if isinstance(c, str) and c.strip()}))
        written = f" (written {spellings})" if spellings else ""
        notes.append(f"Dropped {counted(len(cells_dropped), 'row')} with no label{written}.")
    if kept := list(filter(cells.is_missing, classes)):
        notes.append(f"Kept {listing(kept)} as a class, not as a missing label.")
    inputs = [column for column in columns if column is not label]
    notes += lookalike_notes(classes)
    return _dataset(grid, inputs, labelled, y, classes, label.name, notes, text)


def from_pair(frame: pd.DataFrame, labels: Any, text: TextChoice = NO_TEXT) -> Dataset:
    grid = Grid("DataFrame", frame)
    columns = _text_columns(grid)
    y, classes, notes = read_labels(labels, len(frame))
    target = None
    if isinstance(labels, pd.Series):
        if not labels.index.equals(frame.index) and labels.index.isin(frame.index).all():
            raise InputError(
                "x and y have the same index in different orders. Pass y.loc[x.index] to match "
                "rows by index, or y.to_numpy() to match them by position."
            )
        target = None if labels.name is None else str(labels.name)
        same = [i for i, name in enumerate(frame.columns) if name == labels.name]
        if same and frame.iloc[:, same[0]].equals(labels):
            notes.append(f"Left out {quoted(columns.pop(same[0]).name)}: it is the label.")
    return _dataset(grid, columns, np.ones(len(y), dtype=bool), y, classes, target, notes, text)


def _with_label_index(grid: Grid, target: str | None) -> Grid:
    """Make a column of an index that is named as the label. Any other index is not data."""
    frame = grid.frame
    wanted = CONVENTIONAL_NAMES if target is None else (target.lower(),)
    if any(str(name).lower() in wanted for name in frame.columns):
        return grid
    levels = [name for name in frame.index.names if name and str(name).lower() in wanted]
    return replace(grid, frame=frame.reset_index(levels)) if levels else grid


def _text_columns(grid: Grid) -> list[Column]:
    if grid.frame.empty:
        raise InputError(f"{grid.name} has no {'columns' if len(grid.frame) else 'rows'}.")
    limits.check_cells(grid.name, grid.frame.size)
    series = (column for _, column in grid.frame.items())
    return [text_column(*named) for named in zip(column_names(grid), series, strict=True)]


def _dataset(
    grid: Grid,
    inputs: Sequence[Column],
    rows: np.ndarray,
    y: np.ndarray,
    classes: tuple[str, ...],
    target: str | None,
    label_notes: list[str],
    text: TextChoice,
) -> Dataset:
    if not inputs:
        raise InputError(
            f"{grid.name} has only one column; a label and at least one input are needed."
        )

    def as_tokens(column: Column) -> Dataset:
        notes = (*grid.notes, *label_notes, prose.prose_note(column, inputs, text))
        texts, chosen = prose.texts_of(column.take(rows)), replace(text, column=column.name)
        return text_dataset(texts, y, classes, chosen, name=grid.name, target=target, notes=notes)

    if text.column:
        return as_tokens(prose.named_column(grid.name, inputs, text.column))
    dtypes = zip(column_names(grid), grid.frame.dtypes, strict=True)
    categorical = {name for name, dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)}
    candidates = [c for c in inputs if text.column is None and c.name not in categorical]
    if column := prose.column_named_as_text(candidates):
        return as_tokens(column)
    typed, typing_notes = type_columns(grid, inputs, categorical)
    if remarks := prose.prose_column(candidates, prose.PROSE_WORDS):
        typed[inputs.index(remarks)] = replace(remarks, kind="prose")
        typing_notes.append(prose.left_out_note(remarks))
    columns = tuple(column.take(rows) for column in typed)
    encoding = Encoding.fit(columns)
    if not encoding.encoders and (column := prose.prose_column(candidates, prose.PHRASE_WORDS)):
        return as_tokens(column)
    x, filled = encoding.apply(columns)
    reading_notes = (*grid.notes, *label_notes, *typing_notes)
    return Dataset(
        x=x,
        y=y,
        classes=classes,
        name=grid.name,
        kind="table",
        scaling=encoding.scaling("all rows"),
        target=target,
        feature_names=encoding.feature_names,
        notes=(*reading_notes, *encoding.notes, *filled),
        _columns=columns,
        _reading_notes=reading_notes,
    )
