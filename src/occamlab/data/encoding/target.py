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
    codes, names = text.codes, text.levels.to_pylist()
    if declared := name in table.classes:
        codes, names = np.asarray(table.cells[name].indices.fill_null(-1)), table.classes[name]
    elif "NA" in names and set(names) <= _ANSWERS:  # as R writes them
        codes = np.where(codes == names.index("NA"), -1, codes)
    if not len(rows := np.flatnonzero(codes >= 0)):
        raise InputError(f"{table.name} has no rows with a label in {quoted(name)}.")
    data = labels.labelled(codes[rows], names, declared=declared)
    y, classes, notes = data.y, data.classes, []
    if dropped := len(codes) - len(rows):
        notes.append(f"Dropped {counted(dropped, 'row')} with no label.")
    if kept := listing(name for name in classes if cells.is_missing(name)):
        notes.append(f"Kept {kept} as a class, not as a missing label.")
    sizes = np.bincount(y)
    for lone in np.flatnonzero((sizes == 1) & (sizes @ sizes >= 5 * len(y)))[:5]:
        stray, row = classes[lone], rows[(y == lone).argmax()]
        is_last = table.delimiter and row == len(codes) - 1 and name == [*table.cells][-1]
        is_cut = not cells.is_number(stray) and any(c[:-1].startswith(stray) for c in classes)
        place = table.place(row)
        if is_last and is_cut:
            raise InputError(f"The file looks truncated: {place} stops at {quoted(stray)}.")
        notes.append(f"Only {place} has the label {quoted(stray)}. Is it a slip?")
    return rows, replace(data, target=name).noted(*notes)
