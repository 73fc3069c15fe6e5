"""Finding the table among a file's rows: titles, the header, blank rows and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from occamlab.data.labels import CONVENTIONAL_NAMES, spell
from occamlab.data.tables.cells import is_missing, is_number
from occamlab.errors import InputError
from occamlab.messages import counted, quoted

SAMPLE_ROWS = 200
MAX_TITLE_ROWS = 30
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|mean|average):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[Any]  # "" where empty

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Grid:
    """Named columns of raw cells. The frame's index tells the user where a row is."""

    name: str
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    delimiter: str | None = None

    def place(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.frame.index[row]} of {self.name}"


def find_table(name: str, rows: list[Row], notes: list[str], delimiter: str | None = None) -> Grid:
    rows = [row for row in rows if row.filled]
    if not rows:
        raise InputError(f"{name} has no rows.")
    if max(row.filled for row in rows[:SAMPLE_ROWS]) < 2:
        raise InputError(f"{name} has only one column; a label and at least one input are needed.")
    if start := _first_table_row(rows):
        notes = [*notes, f"Skipped {counted(start, 'line')} above the table."]
    first, *body = rows[start:]
    body, skipped = _data_rows(first, body)
    if not body:
        raise InputError(f"{name} has a header but no rows.")
    # Files joined end to end repeat their header; without a header, such rows are data.
    distinct = [row for row in body if row.cells != first.cells]
    if distinct and _is_header(first, distinct):
        if repeats := len(body) - len(distinct):
            skipped.append(f"Skipped {counted(repeats, 'repeated header line')}.")
        if any(map(is_number, first.cells)):
            skipped.append(f"Took line {first.line} as the header, though it holds numbers.")
        body = distinct
        if _gives_units(body):
            skipped.append(f"Skipped line {body.pop(0).line}, which gives units, not numbers.")
        names = _header_names(first, body)
    else:
        names, body = [f"column {i + 1}" for i in range(len(first.cells))], [first, *body]
        skipped.append("No header was found, so the columns are named 'column 1' and onwards.")
    frame = _rectangle(name, names, body, delimiter)
    return Grid(name, frame, (*notes, *skipped), delimiter)


def _is_word(cell: Any) -> bool:
    return not is_missing(cell) and not is_number(cell)


def _columns(rows: Sequence[Row]) -> dict[int, list[Any]]:
    """The cells that hold something, by position."""
    columns: dict[int, list[Any]] = {}
    for row in rows[:SAMPLE_ROWS]:
        for position, cell in enumerate(row.cells):
            if not is_missing(cell):
                columns.setdefault(position, []).append(cell)
    return columns


def _mostly_numbers(cells: list[Any]) -> bool:
    return sum(map(is_number, cells)) > 0.8 * len(cells)


def _first_table_row(rows: list[Row]) -> int:
    columns = _columns(rows[min(len(rows) // 2, MAX_TITLE_ROWS) :])
    numeric = [position for position, cells in columns.items() if _mostly_numbers(cells)]
    wide = (i for i, row in enumerate(rows) if row.filled >= max(2, (len(columns) + 1) // 2))
    start = next(wide, 0)
    if start > MAX_TITLE_ROWS:
        return 0
    # A title of several cells can pass for a header until a fuller row of names follows,
    # or one as full after an empty line.
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if index <= start:
            continue
        set_apart = row.line > rows[index - 1].line + 1
        if row.filled < rows[start].filled + (0 if set_apart else 1):
            continue
        if numeric:
            named = [row.cells[i] for i in numeric if i < len(row.cells) and row.cells[i] != ""]
            is_names = bool(named) and all(map(_is_word, named))
        else:
            is_names = len(row.cells) > len(rows[start].cells) and index < len(rows) // 2
        if is_names and not any(map(is_number, row.cells)):
            start = index
    return start


def _data_rows(first: Row, body: list[Row]) -> tuple[list[Row], list[str]]:
    """The rows that are not comments, footnotes or totals."""
    width = len(first.cells)
    kept = [row for row in body if len(row.cells) >= width or not str(row.cells[0]).startswith("#")]
    comments = len(body) - len(kept)
    notes = [f"Skipped {counted(comments, 'comment line')}."] if comments else []
    while len(kept) > 1 and _is_footer(kept[-1], kept[:-1], first):
        row = kept.pop()
        text = next(cell for cell in row.cells if cell != "")
        notes.append(f"Skipped line {row.line}, a footnote or total: {quoted(text)}.")
    return kept, notes


def _is_footer(row: Row, above: list[Row], first: Row) -> bool:
    position, text = next((i, cell) for i, cell in enumerate(row.cells) if cell != "")
    if not isinstance(text, str) or not _is_word(text):
        return False
    set_apart = row.line > above[-1].line + 1
    is_remark = " " in text or not text[0].isalnum()  # a lone word may be a row cut short
    is_note = row.filled == 1 and (set_apart or (first.filled > 2 and is_remark))
    is_note |= set_apart and row.filled == 2 and first.filled > 4
    if not is_note and not _SUMMARY.fullmatch(text):
        return False
    return not any(other.cells[position : position + 1] == [text] for other in above)


def _is_header(first: Row, body: list[Row]) -> bool:
    numbers = [spell(cell) for cell in first.cells if is_number(cell)]
    counting = [[str(i + start) for i in range(len(numbers))] for start in (0, 1)]
    if len(numbers) >= 2 and numbers in counting:  # how pandas names an array's columns
        below = {spell(cell) for row in body[:SAMPLE_ROWS] for cell in row.cells if is_number(cell)}
        if len(numbers) > 3 or not all(cell.isdigit() for cell in below):
            return True
    # A word that recurs below is data; one that stands above categories is a name.
    names = values = 0
    for position, cells in _columns(body).items():
        if position >= len(first.cells) or not _is_word(cell := first.cells[position]):
            continue
        if _mostly_numbers(cells):
            return True
        if any(row.cells[position : position + 1] == [cell] for row in body):
            values += 1
        elif len(set(cells)) <= len(cells) / 2 or str(cell).lower() in CONVENTIONAL_NAMES:
            names += 1
    return names > values or not (values or numbers)


def _gives_units(body: list[Row]) -> bool:
    """Whether the first row has no number, and has words where numbers belong."""
    first = body[0].cells
    if any(map(is_number, first)):
        return False
    numeric = [i for i, cells in _columns(body[1:]).items() if _mostly_numbers(cells)]
    above_numbers = [i in numeric for i, cell in enumerate(first) if _is_word(cell)]
    return sum(above_numbers) >= 2 or above_numbers == [True]


def _header_names(header: Row, body: list[Row]) -> list[str]:
    names = [spell(cell) for cell in header.cells]
    names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes it
    # R writes row names without a name of their own, which leaves the header one short.
    if (
        all(len(row.cells) == len(names) + 1 for row in body)
        and any(row.cells[-1] != "" for row in body)
        and len({row.cells[0] for row in body}) == len(body) > 2
        and all(row.cells[0] == str(i) or _is_word(row.cells[0]) for i, row in enumerate(body, 1))
    ):
        return ["", *names]
    usual = Counter(len(row.cells) for row in body).most_common(1)[0][0]
    while len(names) > usual and not names[-1]:
        names.pop()
    return names


def _rectangle(name: str, names: list[str], body: list[Row], delimiter: str | None) -> pd.DataFrame:
    width = len(names)
    cells = np.empty((len(body), width), dtype=object)
    for index, row in enumerate(body):
        if len(row.cells) < width or any(cell != "" for cell in row.cells[width:]):
            is_cut = row is body[-1] and len(row.cells) < width
            hint = "The file may be truncated." if is_cut else "Check its separators and quotes."
            if delimiter == " ":
                hint += " It was cut at spaces, since no other separator runs through it."
            raise InputError(
                f"Line {row.line} of {name} has {counted(len(row.cells), 'field')}, but the table "
                f"has {width} columns. {hint}"
            )
        cells[index] = row.cells[:width]
    used = [i for i in range(width) if names[i] or (cells[:, i] != "").any()]
    lines = [row.line for row in body]
    return pd.DataFrame(cells[:, used], lines, [names[i] for i in used], dtype=object)
