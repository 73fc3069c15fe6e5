"""Deciding what each column holds: numbers, text or dates."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from occamlab.data.labels import spell
from occamlab.data.tables import cells
from occamlab.data.tables.grid import Grid
from occamlab.data.tables.numerals import NumberReader
from occamlab.errors import InputError
from occamlab.messages import listing, quoted


@dataclass(frozen=True, eq=False)
class Column:
    """A column as its distinct values, `levels`, and each row's index into them (-1 if missing)."""

    name: str
    kind: Literal["number", "text", "date", "nested", "row number", "prose"]
    codes: np.ndarray
    levels: np.ndarray
    values: np.ndarray | None = None  # the number that each level stands for

    @property
    def words(self) -> str:
        """The name in lower case, with spaces between its words: `reviewText` is "review text"."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.:-]+", " ", self.name).lower().strip()

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    def numbers(self) -> np.ndarray:
        """Each row's number, NaN where missing."""
        values = np.full(len(self.levels), np.nan) if self.values is None else self.values
        return np.append(values, np.nan)[self.codes]

    def used(self) -> np.ndarray:
        """The indices of the levels that occur in these rows."""
        return np.flatnonzero(np.bincount(self.codes[self.codes >= 0]))

    def texts(self) -> list[str]:
        return [spell(level) for level in self.levels]


def column_names(grid: Grid) -> list[str]:
    """Distinct names: a repeated one gets a number, and an empty one its position."""
    names: dict[str, None] = {}
    for position, given in enumerate(grid.frame.columns, start=1):
        name = base = " ".join(cells.tidy(spell(given)).split()) or f"unnamed {position}"
        copy = 1
        while name in names:
            name = f"{base} ({(copy := copy + 1)})"
        names[name] = None
    return list(names)


def find_column(table: str, columns: Sequence[Column], given: str, noun: str = "column") -> Column:
    def loose(name: str) -> str:
        return " ".join(cells.tidy(name).casefold().split())

    matches = [column for column in columns if column.name == given] or [
        column for column in columns if loose(column.name) == loose(given)
    ]
    if len(matches) == 1:
        if any(column.name == f"{matches[0].name} (2)" for column in columns):
            raise InputError(f"{table} has several columns named {quoted(given)}. Rename one.")
        return matches[0]
    names = {loose(column.name): column.name for column in columns}
    near = [column.name for column in matches] or [
        names[name] for name in difflib.get_close_matches(loose(given), names)
    ]
    hint = f"Did you mean {listing(near)}? " if near else ""
    raise InputError(
        f"{table} has no {noun} {quoted(given)}. {hint}"
        f"Its {noun}s are {listing((column.name for column in columns), 40)}."
    )


def text_column(name: str, series: pd.Series) -> Column:
    """The column with its cells as written, less those that mark a missing value."""
    if isinstance(series.dtype, np.dtype) and not series.dtype.isnative:  # as FITS files give
        series = series.astype(series.dtype.newbyteorder())
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):  # lists or dictionaries in the cells
        return Column(name, "nested", np.full(len(series), -1), np.empty(0))
    if distinct.dtype.kind in "iuf":
        return Column(name, "text", codes, np.asarray(distinct))
    if cells.all_plain_numbers(written := np.asarray(distinct, dtype=object)):
        return Column(name, "text", codes, written)
    levels = [cells.tidy(level) if isinstance(level, str) else level for level in distinct.tolist()]
    markers = _missing_markers(levels)
    kept = pd.Series([None if level in markers else level for level in levels], dtype=object)
    merged, remaining = pd.factorize(kept)
    return Column(name, "text", np.append(merged, -1)[codes], np.asarray(remaining, dtype=object))


def _missing_markers(levels: list[Any]) -> set[str]:
    """The spellings that mean "missing" in a column with these distinct values."""
    suspects = set(filter(cells.is_missing, levels))
    if not suspects:
        return suspects
    others = [level for level in levels if level not in suspects]
    if others and all(map(cells.is_number, others)):
        # Beside 1, 2 and 3, but no 0, "none" is an answer.
        is_tally = len(others) <= 10 and all(re.fullmatch("[1-9]", spell(n)) for n in others)
        return {level for level in suspects if not (is_tally and level.lower() == "none")}
    markers = {level for level in suspects if level.lower() in cells.MISSING}
    markers -= {"Na", "Nan", "Nat"}  # sodium, and names
    # Among regions or countries (EU, APAC), NA is one more; among YES and NO it is not.
    are_codes = all(re.fullmatch("[A-Z]{2,5}", str(level)) for level in others)
    answers = {"YES", "NO", "OK", "TRUE", "FALSE", "MALE", "POS", "NEG", "LOW", "HIGH", "PASS"}
    if others and are_codes and (len(others) > 5 or answers.isdisjoint(others)):
        markers.discard("NA")
    return markers


def type_columns(
    grid: Grid, columns: Sequence[Column], declared_categories: set[str]
) -> tuple[list[Column], list[str]]:
    """Tell numbers and dates from text, and read the numbers."""
    kinds = {
        column.name: "text" if column.name in declared_categories else _kind(grid, column)
        for column in columns
        if column.kind != "nested"
    }
    numeric = {
        column.name: column.levels for column in columns if kinds.get(column.name) == "number"
    }
    reader = NumberReader(numeric, grid.delimiter)
    typed = []
    for column in columns:
        if column.name in numeric:
            column = _with_numbers(grid, column, reader)
        elif kinds.get(column.name) == "date":
            column = replace(column, kind="date")
        typed.append(column)
    if len(typed) > 1 and _counts_rows(typed[0]):
        typed[0] = replace(typed[0], kind="row number")
    return typed, reader.notes


def _with_numbers(grid: Grid, column: Column, reader: NumberReader) -> Column:
    values = reader.read(column.name, lambda level: _cell(grid, column, level))
    column = replace(column, kind="number", values=values)
    if (infinite := np.isinf(column.numbers())).any():
        where = _cell(grid, column, column.codes[infinite.argmax()])
        raise InputError(f"{where}, an infinite value. Replace it, or leave the cell empty.")
    return replace(column, kind="date") if _are_day_numbers(column.name, values) else column


def _are_day_numbers(name: str, values: np.ndarray) -> bool:
    """Dates as a spreadsheet's serial numbers (1954 to 2064) or as 20240131, by column name."""
    if not len(values) or not re.search(r"(?i:(?<![a-z])(date|day|datum)(?![a-z]))|Date", name):
        return False
    spans = ((20_000, 60_000), (1900_01_01, 2100_12_31))
    return any(low <= values.min() and values.max() <= high for low, high in spans)


def _cell(grid: Grid, column: Column, level: int) -> str:
    row = int((column.codes == level).argmax())
    return f"Column {quoted(column.name)}, {grid.place(row)}, holds {quoted(column.levels[level])}"


def _kind(grid: Grid, column: Column) -> str:
    levels = column.levels
    if levels.dtype.kind in "iuf":
        return "number"
    if cells.all_plain_numbers(levels) or all(map(cells.is_number, levels)):
        return "text" if _are_codes(levels) else "number"
    is_number = np.fromiter(map(cells.is_number, levels), bool, len(levels))
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(levels))
    dates = np.fromiter(map(cells.is_date, levels), bool, len(levels))
    if counts[dates].sum() > 0.8 * counts.sum():
        return "date"
    # A few words among many measurements are typing errors, not categories.
    strays = np.flatnonzero(~is_number & (counts > 0))
    share = counts[is_number].sum() / max(counts.sum(), 1)
    numbers = [spell(level) for level in levels[is_number]]
    measured = len(numbers) > 10 or (len(numbers) > 2 and not "".join(numbers).isdigit())
    if len(strays) and measured and (share > 0.95 or (share > 0.7 and len(strays) <= 2)):
        raise InputError(
            f"{_cell(grid, column, strays[0])} among numbers"
            + (f" (also {listing(levels[strays[1:]], 3)})" if len(strays) > 1 else "")
            + ". Correct it, or leave the cell empty."
        )
    return "text"


def _are_codes(levels: np.ndarray) -> bool:
    """Whole numbers with leading zeros, such as postcodes, name things and do not measure them."""
    if not all(isinstance(level, str) and level.isdigit() for level in levels):
        return False
    return any(len(level) > 1 and level[0] == "0" for level in levels)


def _counts_rows(column: Column) -> bool:
    numbers = column.numbers()
    return len(numbers) >= 10 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
