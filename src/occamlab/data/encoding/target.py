"""Which columns are the target, and each row's class or numbers."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from occamlab._core.errors import InputError
from occamlab._core.messages import counted, listing, quoted
from occamlab.data import labels
from occamlab.data.encoding import dates
from occamlab.data.encoding.categories import Categories
from occamlab.data.encoding.columns import Column, read_column, read_measurements
from occamlab.data.examples import Arrays
from occamlab.data.labels import LabelChoice
from occamlab.data.readers import cells
from occamlab.data.readers.table import RawTable

_ASK = "Name it with --target (target= in Python)."
_ANSWERS = {"NA", "YES", "NO", "TRUE", "FALSE", "POS", "NEG", "PASS", "FAIL", "LOW", "HIGH"}
_CLASS_NAMES = ("label", "labels", "class")
_FEWEST_GRADES, _THIN_TAIL = 5, 0.05


def read_target(table: RawTable, choice: LabelChoice, like: Arrays | None) -> Arrays:
    """The rows that have a label, as yet without inputs. `like` is a test set's training set."""
    names, notes = [table.find(given) for given in choice.columns], list(table.notes)
    if not names:
        name, reason = _choose(table, choice)
        names.append(name)
        notes.append(f"Took {quoted(name)} as the label, {reason}.")
    if len({*names}) < len(names):
        raise InputError(f"A target is named twice: {listing(names)}.")
    if names[1:] and choice.task == "classification":
        raise InputError(f"A row can have only one class, but the targets are {listing(names)}.")
    name, is_guessed = names[0], not (choice.task or names[1:])
    if _is_measured(table, name) if is_guessed else choice.task != "classification":
        rows, data = _read_numbers(table, names, like, is_guessed)
    else:
        rows, data = _read_classes(table, name)
        may_be_grades = len(data.classes) >= _FEWEST_GRADES and not _names_classes(table, name)
        if is_guessed and may_be_grades and all(map(cells.is_number, data.classes)):
            count = f"{len(data.classes):,} numbers of {quoted(name)}"
            data = data.noted(f"Took the {count} as classes. {labels.IF_NUMBERS}")
    return replace(data, source_rows=rows, notes=(*notes, *data.notes))


def _choose(table: RawTable, choice: LabelChoice) -> tuple[str, str]:
    """The label column that the user did not name, and the reason."""
    aside = {table.find(name) for name in (choice.group, choice.time) if name}
    free = [name for name in table.cells if name not in aside]
    found = named = [name for name in free if name.lower() in labels.CONVENTIONAL_NAMES]
    wants_numbers, reason = choice.task == "regression", "because of its name"
    if {"x", "X"} & table.cells.keys() and (named[1:] or not wants_numbers):
        # Then y may be a coordinate.
        found = [name for name in found if name.lower() != "y" or _could_be_label(table, name)]
    declared = [table.label] if table.label else [name for name in table.classes if name in free]
    if len(found) != 1 and declared and not (wants_numbers and declared[0] in table.classes):
        found, reason = declared, "as its format has it"
    if len(found) != 1 and not wants_numbers:
        found = [name for name in table.cells if _could_be_label(table, name)]
        reason = "as the only column that looks like classes"
        if {*found} <= aside:
            found, reason = named, "because of its name"
    if len(found) == 1:
        return table.find(found[0]), reason
    found = [name for name in found if name not in aside]
    shown = listing(found if len(found) <= 40 else found[::-1], 40)
    hint = f"Candidates: {shown}" if found else f"Columns: {listing(free, 40)}"
    raise InputError(f"Which column of {table.name} is the label? {_ASK} {hint}.")


def _could_be_label(table: RawTable, name: str) -> bool:
    column = table.cells[name]
    if name in table.index or pa.types.is_nested(column.type) or len(column[:999].unique()) > 99:
        return False
    text = Categories.of(column)
    levels, rows = text.levels.take(text.used()).to_pylist(), int(np.sum(text.codes >= 0))
    if not 2 <= len(levels) <= min(100, max(rows / 2, min(rows - 1, 3))) or rows < len(column) / 2:
        return False
    if all(map(cells.is_number, levels)):
        return len(levels) <= labels.FEW_CLASSES and not _is_measured(table, name)
    return not all(map(dates.is_date, levels))


def _names_classes(table: RawTable, name: str) -> bool:
    return name.lower() in _CLASS_NAMES or pa.types.is_dictionary(table.cells[name].type)


def _is_measured(table: RawTable, name: str) -> bool:
    """Whether the column holds measurements, though some of its cells may be mistyped."""
    if pa.types.is_dictionary(kind := table.cells[name].type) or pa.types.is_nested(kind):
        return False
    try:
        column: Column | None = read_column(table, name)
    except InputError:
        column = None
    if column and column.reading.kind == "number":
        values = np.asarray(column.parts[""])
    elif column and column.reading.kind != "text":
        return False
    else:
        text = Categories.of(table.cells[name])
        found = np.array([_rough_number(level) for level in text.levels.to_pylist()], float)
        values = text.spread(found)
        are_codes = column and all(map(str.isdecimal, text.levels.to_pylist()))
        are_named = _names_classes(table, name) and not (found > np.floor(found)).any()
        if are_codes or are_named or np.isfinite(values).sum() <= np.sum(text.codes >= 0) / 2:
            return False
    values = values[np.isfinite(values)]
    return labels.is_continuous(values) or (not _names_classes(table, name) and _are_counts(values))


def _rough_number(cell: str) -> float | None:
    bare = cells.UNIT.sub("", cell).strip() if " " in cell else cell  # 12 kg, but not the code 12A
    value = cells.number(bare, ".")
    return cells.number(bare, ",") if value is None else value


def _are_counts(values: np.ndarray) -> bool:
    """Unlike class indices, counts and ages thin out towards the largest, and skip some."""
    if len(distinct := np.unique(values)) <= labels.FEW_CLASSES:
        return False
    in_last_quarter = values > distinct[-1] - np.ptp(distinct) / 4
    return bool(np.ptp(distinct) >= len(distinct) and in_last_quarter.mean() < _THIN_TAIL)


def _read_numbers(
    table: RawTable, names: list[str], like: Arrays | None, is_guessed: bool
) -> tuple[np.ndarray, Arrays]:
    """The numbers of the rows that have every target, and those rows."""
    columns = []
    for name in names:
        is_known = like and like.table and name in like.table.cells
        reading = read_measurements(like.table, name).reading if like and is_known else None
        try:
            columns.append(read_measurements(table, name, reading))
        except InputError as error:
            if not is_guessed:
                raise
            raise InputError(f"{error} {labels.IF_CLASSES}") from None
        if not reading:
            _require_known_mark(table, name)
    y = np.column_stack([np.asarray(column.parts[""]) for column in columns])
    if not len(rows := np.flatnonzero(~np.isnan(y).any(axis=1))):
        raise InputError(f"{table.name} has no rows with a number in {listing(names)}.")
    data = labels.measured(y[rows] if names[1:] else y[rows, 0], tuple(names))
    notes = [labels.guess_note(names[0], data.y)] if is_guessed else []
    notes += dict.fromkeys(column.note for column in columns if column.note)
    if dropped := len(y) - len(rows):
        lack = "a gap among the targets" if names[1:] else "no target"
        notes.append(f"Dropped {counted(dropped, 'row')} with {lack}.")
    return rows, replace(data, target=None if names[1:] else names[0]).noted(*notes)


def _require_known_mark(table: RawTable, name: str) -> None:
    """An input may be a thousand times too small, since it is scaled. A target may not."""
    if table.delimiter != ";" or table.marks:
        return
    text = Categories.of(table.cells[name])
    levels = [cells.UNIT.sub("", level).strip() for level in text.levels.to_pylist()]
    in_doubt = ("." in each and "," not in each and cells.number(each, ",") for each in levels)
    if levels and all(in_doubt):
        raise InputError(
            f"Column {quoted(name)}, {table.place((text.codes == 0).argmax())}, holds "
            f"{quoted(levels[0])}, and no cell shows whether its point marks decimals or "
            "thousands. Save the table comma-separated, with no thousands separators."
        )


def _read_classes(table: RawTable, name: str) -> tuple[np.ndarray, Arrays]:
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
