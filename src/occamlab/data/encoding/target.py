"""Which column is the label, and each row's class."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from occamlab._core.errors import InputError
from occamlab._core.messages import counted, listing, quoted
from occamlab.data import labels
from occamlab.data.encoding import dates
from occamlab.data.encoding.categories import Categories
from occamlab.data.examples import Arrays
from occamlab.data.readers import cells
from occamlab.data.readers.table import RawTable

_ASK = "Name it with --target (target= in Python)."
_ANSWERS = {"NA", "YES", "NO", "TRUE", "FALSE", "POS", "NEG", "PASS", "FAIL", "LOW", "HIGH"}


def choose_target(table: RawTable, given: str | None) -> tuple[str, list[str]]:
    """The label column, and a note if the user did not name it."""
    if given is not None:
        return table.find(given), []
    found = [name for name in table.cells if name.lower() in labels.CONVENTIONAL_NAMES]
    if {"x", "X"} & table.cells.keys():  # then y may be a coordinate
        found = [name for name in found if name.lower() != "y" or _could_be_label(table, name)]
    reason = "because of its name"
    if len(found) != 1 and (declared := [table.label] if table.label else list(table.classes)):
        found, reason = declared, "as its format has it"
    if len(found) != 1:
        found = [name for name in table.cells if _could_be_label(table, name)]
        reason = "as the only column that looks like classes"
    if len(found) == 1:
        return table.find(found[0]), [f"Took {quoted(found[0])} as the label, {reason}."]
    if found:
        shown = listing(found if len(found) <= 40 else found[::-1], 40)
        raise InputError(f"Which column of {table.name} is the label? {_ASK} Candidates: {shown}.")
    raise InputError(
        f"No column of {table.name} looks like a label: each has one class, is continuous or "
        f"seldom repeats. {_ASK} Columns: {listing(table.cells, 40)}."
    )


def _could_be_label(table: RawTable, name: str) -> bool:
    column = table.cells[name]
    if name in table.index or pa.types.is_nested(column.type) or len(column[:999].unique()) > 99:
        return False
    text = Categories.of(column)
    levels, rows = text.levels.take(text.used()).to_pylist(), int(np.sum(text.codes >= 0))
    if not 2 <= len(levels) <= min(100, max(rows / 2, min(rows - 1, 3))) or rows < len(column) / 2:
        return False
    if all(map(cells.is_number, levels)):
        return len(levels) <= labels.FEW_CLASSES and not labels.is_continuous(levels, rows)
    return not all(map(dates.is_date, levels))


def read_classes(table: RawTable, name: str) -> tuple[np.ndarray, Arrays]:
    """The numbers of the rows that have a label, and those rows, as yet without inputs."""
    if pa.types.is_nested(table.cells[name].type):
        raise InputError(f"Column {quoted(name)} holds lists, but a row can have only one label.")
    text = Categories.of(table.cells[name])
    if "NA" in (names := text.levels.to_pylist()) and set(names) <= _ANSWERS:  # as R writes them
        text = replace(text, codes=np.where(text.codes == names.index("NA"), -1, text.codes))
    if name in table.classes:
        text, names = (
            replace(text, codes=np.asarray(table.cells[name].indices.fill_null(-1))),
            table.classes[name],
        )
    if not len(rows := np.flatnonzero(text.codes >= 0)):
        raise InputError(f"{table.name} has no rows with a label in {quoted(name)}.")
    y, classes = text.codes[rows].astype(np.int64), tuple(names)
    if name not in table.classes:
        y, classes = labels.index_classes(y, names)
    notes = labels.lookalike_notes(classes)
    if dropped := len(text.codes) - len(rows):
        notes.append(f"Dropped {counted(dropped, 'row')} with no label.")
    if kept := listing(name for name in classes if cells.is_missing(name)):
        notes.append(f"Kept {kept} as a class, not as a missing label.")
    sizes = np.bincount(y)
    for lone in np.flatnonzero((sizes == 1) & (sizes @ sizes >= 5 * len(y)))[:5]:
        stray, row = classes[lone], rows[(y == lone).argmax()]
        is_last = table.delimiter and row == len(text.codes) - 1 and name == [*table.cells][-1]
        if (
            is_last
            and not cells.is_number(stray)
            and any(c[:-1].startswith(stray) for c in classes)
        ):
            raise InputError(
                f"The file looks truncated: {table.place(row)} stops at {quoted(stray)}."
            )
        notes.append(f"Only {table.place(row)} has the label {quoted(stray)}. Is it a slip?")
    return rows, Arrays(np.empty((len(y), 0)), y, classes=classes, target=name, notes=tuple(notes))
