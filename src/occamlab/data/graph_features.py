"""A graph's features file: rows of numbers, or lists of the features that are 1."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from occamlab.data import limits
from occamlab.data.graph_tables import NODE_COLUMNS, Sheet, node_name
from occamlab.data.tables.cells import all_plain_numbers, is_number
from occamlab.data.tables.grid import Row
from occamlab.data.tables.numerals import NumberReader
from occamlab.errors import InputError
from occamlab.messages import counted, listing, quoted


def read_features(sheet: Sheet, nodes: list[str]) -> tuple[sparse.csr_array, list[str]]:
    """A row for each node, and notes."""
    sheet = sheet.with_fields().under_titles(NODE_COLUMNS)
    if not sheet.header and _has_header(sheet, nodes):
        sheet = sheet.with_header()
    notes, column = sheet.notes, sheet.column(*NODE_COLUMNS)
    if column is not None or _names_nodes(sheet, nodes):
        by_name: dict[str, Row] = {}
        for row in sheet.rows:
            cells = list(row.cells)
            name = node_name(cells.pop(min(column or 0, len(cells) - 1)))
            if not name:
                raise InputError(f"{sheet.place(row)} names no node.")
            if by_name.setdefault(name, Row(row.line, cells)).cells != cells:
                raise InputError(f"{sheet.place(row)} gives {quoted(name)} features again.")
        if absent := [node for node in nodes if node not in by_name]:
            raise InputError(f"{sheet.name} has no line for the nodes {listing(absent, 5)}.")
        if spare := sorted(by_name.keys() - set(nodes)):
            notes = [*notes, f"Left out {listing(spare, 5)}, which only {sheet.name} has."]
        rows, layout = [by_name[node] for node in nodes], "after its node"
    else:
        rows, layout = _by_position(sheet, nodes), "for the nodes in order"
    if sheet.header is None and _lists_indices(rows):
        matrix, form = _from_indices(sheet, rows), "lists the features that are 1"
    else:
        matrix, number_notes = _from_numbers(sheet, rows)
        form, notes = "gives the features' values", [*notes, *number_notes]
    return matrix, [*notes, f"Each line of {sheet.name} {form}, {layout}."]


def _has_header(sheet: Sheet, nodes: list[str]) -> bool:
    first, *body = sheet.rows
    if len(body) == len(nodes) and first.cells == [str(i) for i in range(len(first.cells))]:
        return True  # how pandas names an array's columns
    if node_name(first.cells[0]) in nodes and all(map(is_number, filter(None, first.cells[1:]))):
        return False
    return not first.cells[0] or not any(map(is_number, first.cells[1:] or first.cells))


def _names_nodes(sheet: Sheet, nodes: list[str]) -> bool:
    rows = sheet.rows
    firsts = {node_name(row.cells[0]) for row in rows}
    if all(row.filled < 2 for row in rows):
        return False
    if not all(map(str.isdecimal, nodes)) or firsts >= set(nodes):
        return True
    # With lines missing or to spare, the message should be about names if these look like them.
    return len(firsts) == len(rows) != len(nodes) and 2 * len(firsts & set(nodes)) > len(nodes)


def _by_position(sheet: Sheet, nodes: list[str]) -> list[Row]:
    """An empty line is a node without features, unless the others are enough."""
    rows = sheet.rows if len(sheet.rows) == len(nodes) else sheet.lines
    if len(rows) < len(nodes) or any(row.filled for row in rows[len(nodes) :]):
        raise InputError(
            f"{sheet.name} has {counted(len(rows), 'line')}, but there are {len(nodes):,} nodes."
        )
    if not all(map(str.isdecimal, nodes)):
        raise InputError(f"The nodes have names, so each line of {sheet.name} must start with one.")
    return rows[: len(nodes)]


def _lists_indices(rows: list[Row]) -> bool:
    """Whole numbers that never repeat within a line, in lines of unequal length or rising."""
    lists = [[cell for cell in row.cells if cell] for row in rows]
    if not all(all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) for cells in lists):
        return False
    if len(lengths := set(map(len, lists))) > 1:
        return True
    return lengths.pop() > 2 and all(int(a) < int(b) for row in lists for a, b in pairwise(row))


def _from_indices(sheet: Sheet, rows: list[Row]) -> sparse.csr_array:
    lists = [[int(cell) for cell in row.cells if cell] for row in rows]
    columns = list(chain.from_iterable(lists))
    limits.check_values(f"A row of {sheet.name}", width := max(columns, default=0) + 1)
    starts = np.cumsum([0, *map(len, lists)])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(rows), width))


def _from_numbers(sheet: Sheet, rows: list[Row]) -> tuple[sparse.csr_array, list[str]]:
    if all(row.cells[-1:] == [""] for row in rows):  # a delimiter ends each line
        rows = [Row(row.line, row.cells[:-1]) for row in rows]
    width = len(rows[len(rows) // 2].cells)
    for row in rows:
        if len(row.cells) != width:
            raise InputError(
                f"{sheet.place(row)} has {counted(len(row.cells), 'feature')}, but others have "
                f"{width}. Lines of unequal length must each list distinct whole numbers."
            )
    cells = np.array([row.cells for row in rows], dtype=object)
    columns = {f"feature {i}": pd.factorize(column) for i, column in enumerate(cells.T, 1)}

    def cell(name: str, level: int) -> str:
        codes, levels = columns[name]
        return f"{sheet.place(rows[(codes == level).argmax()])} holds {quoted(levels[level])}"

    def require(name: str, valid: Iterable[bool]) -> None:
        if False in (found := list(valid)):
            raise InputError(f"{cell(name, found.index(False))}, where a feature must be a number.")

    for name, (_, levels) in columns.items():
        if not all_plain_numbers(levels):
            require(name, map(is_number, levels))
    reader = NumberReader({name: levels for name, (_, levels) in columns.items()}, sheet.delimiter)
    values = np.empty(cells.shape)
    for (name, (codes, _)), column in zip(columns.items(), values.T, strict=True):
        numbers = reader.read(name, partial(cell, name))
        require(name, np.isfinite(numbers))
        column[:] = numbers[codes]
    return sparse.csr_array(values), reader.notes
