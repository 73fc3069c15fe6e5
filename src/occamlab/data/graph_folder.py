"""A folder of edges, labels and, optionally, features and a split."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise, permutations
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from occamlab._core.arguments import check_values
from occamlab._core.errors import InputError
from occamlab._core.messages import counted, listing, quoted
from occamlab.data.encoding.columns import read_column
from occamlab.data.encoding.numerals import Reading
from occamlab.data.examples import Arrays, TaskName
from occamlab.data.graphs import assemble
from occamlab.data.labels import CONVENTIONAL_NAMES
from occamlab.data.readers.cells import is_missing
from occamlab.data.readers.graph_sheets import NODE_COLUMNS, Sheet, find_file, node_name
from occamlab.data.readers.layout import Row
from occamlab.data.readers.table import RawTable

_SOURCES = ("source", "src", "from", "u", "node1", "id1", "sourceid", "fromnodeid", "citing")
_TARGETS = ("target", "dst", "to", "v", "node2", "id2", "targetid", "tonodeid", "cited")
_PARTS = ("train", "training", "test", "testing", "val", "valid", "validation", "dev", "none")


def read_graph(folder: Path, edge_file: Path, target: str | None, task: TaskName | None) -> Arrays:
    if not (label_file := find_file(folder, "labels")):
        raise InputError(f"{folder} has edges but no labels. Add labels.txt, .csv or .tsv.")
    listed = {row.cells[0] for row in Sheet.read(label_file, NODE_COLUMNS).rows}
    sheets = [Sheet.read(edge_file, _SOURCES[:3], listed)]
    ends = {end for row in _edges(sheets[0]) for end in row.cells}
    sheets.append(Sheet.read(label_file, NODE_COLUMNS, ends))
    labels = _labels(sheets[1], sheets[0], ends, target)
    nodes = sorted(ends | {*labels}, key=lambda n: (0, int(n), n) if n.isdecimal() else (1, 0, n))
    features, masks = None, [None, None]
    if path := find_file(folder, "features"):
        sheets.append(Sheet.read(path, NODE_COLUMNS, {*nodes}))
        features = _features(sheets[-1], nodes)
    if path := find_file(folder, "split"):
        masks = _split(Sheet.read(path, NODE_COLUMNS, {*nodes, *_PARTS}), nodes)
    number = {node: index for index, node in enumerate(nodes)}
    pairs = np.array([[number[end] for end in row.cells] for row in sheets[0].lines]).T
    y = [None if is_missing(label := labels.get(node, "")) else label for node in nodes]
    names = None if nodes == list(map(str, range(len(nodes)))) else tuple(nodes)
    notes = [note for sheet in sheets for note in sheet.notes]
    data = assemble(pairs, y, features, masks[0], masks[1], notes, names, task)
    targets = (target,) if target and data.targets else data.targets
    return replace(data, name=folder.resolve().name, target=target, targets=targets)


def _edges(sheet: Sheet) -> list[Row]:
    """Leave only the two ends in each of the sheet's lines."""
    if (width := sheet.require_width(sheet.rows)) < 2:
        raise InputError(f"{sheet.name} must name two nodes on each line.")
    start = int(sheet.header[:1] == [""] and width > 2)  # pandas' index
    ends = sheet.column(_SOURCES), sheet.column(_TARGETS)
    ends = ends if min(ends) >= 0 and max(ends) < width else (start, start + 1)
    if any(any(row.cells[start + 2 :]) for row in sheet.rows):
        sheet.notes.append(
            f"Only the ends in {sheet.name} are read: edges have no weights or types."
        )
    sheet.lines = [Row(row.line, [node_name(row.cells[i]) for i in ends]) for row in sheet.rows]
    if loose := next((row for row in sheet.lines if row.filled < 2), None):
        raise sheet.refusal(loose, "has an edge with only one end")
    return sheet.lines


def _labels(sheet: Sheet, edges: Sheet, ends: set[str], target: str | None) -> dict[str, str]:
    if target is not None and target not in sheet.header:
        raise InputError(f"{sheet.name} has no column {quoted(target)}.")
    labels = _values(sheet, ends, CONVENTIONAL_NAMES, target)
    if isinstance(labels, list):
        start = int("0" not in ends and str(len(labels)) in ends)
        labels = {str(node): label for node, label in enumerate(labels, start)}
        sheet.notes.append(f"The labels of {sheet.name} are those of the nodes from {start} on.")
        for row in edges.lines:
            if unknown := listing(end for end in row.cells if end not in labels):
                cause = f"{sheet.name} labels only the nodes {start} to {len(labels) - 1 + start}"
                raise edges.refusal(row, f"has the node {unknown}, but {cause}")
    if not ends & labels.keys():
        raise InputError(f"{sheet.name} and {edges.name} have no node in common.")
    # Beside plain numbers, 1,000 or NaN is a slip that would make a new node.
    for (file, nodes), (other, others) in permutations([(edges.name, ends), (sheet.name, labels)]):
        odd = listing((node for node in nodes if not node.isdecimal()), 3)
        if odd and all(map(str.isdecimal, others)):
            raise InputError(f"{file} has the nodes {odd}, but {other} has only numbers.")
    return labels


def _split(sheet: Sheet, nodes: list[str]) -> list:
    parts = _values(sheet, {*nodes}, ("split", "set"))
    if isinstance(parts, list):
        parts = dict(zip(nodes, _in_order(sheet, parts, nodes), strict=True))
    odd = [part for part in parts.values() if part.lower() not in _PARTS and not is_missing(part)]
    if shown := listing([*odd, *parts.keys() - nodes], 3):
        raise InputError(f"{sheet.name} holds {shown}: no node, nor train, test, val or none.")
    words = [parts.get(node, "").lower() for node in nodes]
    return [[word.startswith(part) for word in words] for part in ("train", "test")]


def _values(
    sheet: Sheet, nodes: Collection[str], names: tuple[str, ...], chosen: str | None = None
) -> dict[str, str] | list[str]:
    """One column's values by node, or in order if the lines name no nodes."""
    pairs = [row for row in sheet.rows if row.filled > 1]
    is_paired = sheet.delimiter != " " and 2 * len(pairs) > len(sheet.rows)
    if not is_paired and not any(node_name(row.cells[0]) in nodes for row in pairs):
        # Under a header, pandas writes a missing value as "". Any other empty line is ambiguous.
        rows = [row for row in sheet.lines if row.filled or (sheet.header and row.cells)]
        if gap := next((row for row in sheet.lines[: len(rows)] if not row.cells), None):
            raise sheet.refusal(gap, "is empty, but each line stands for a node. Write NA there")
        return [" ".join(row.cells).strip() for row in rows]
    is_phrase = sheet.delimiter == " " and len(sheet.header) <= 2
    has_more = any(any(row.cells[2:]) for row in pairs)
    if is_phrase or sheet.require_width(sheet.rows) == 2 or not has_more:
        return {node: " ".join(row.cells).strip() for node, row in sheet.by_node().items()}
    if (column := sheet.header.index(chosen) if chosen else sheet.column(names)) < 0:
        raise InputError(f"{sheet.name} has several columns. Head one of them {names[0]!r}.")
    column -= column > max(0, sheet.column(NODE_COLUMNS))
    return {node: row.cells[column] for node, row in sheet.by_node().items()}


def _in_order(sheet: Sheet, lines: list, nodes: list[str]) -> list:
    if len(lines) != len(nodes) or not all(map(str.isdecimal, nodes)):
        raise InputError(
            f"{sheet.name} has {counted(len(lines), 'line')} for {len(nodes):,} nodes. Give one "
            "for each numbered node, or start each line with its node."
        )
    return lines


def _features(sheet: Sheet, nodes: list[str]) -> sparse.csr_array:
    """From lines of values, or lists of the features that are 1."""
    rows, firsts = sheet.rows, {node_name(row.cells[0]) for row in sheet.rows}
    names_nodes = len(firsts) == len(rows) and 2 * len(firsts & {*nodes}) > len(nodes)
    names_nodes &= firsts >= {*nodes} or len(rows) != len(nodes)
    names_nodes &= any(row.filled > 1 for row in rows)
    if names_nodes or sheet.column(NODE_COLUMNS) >= 0:
        if absent := listing({*nodes} - (by_node := sheet.by_node()).keys(), 5):
            raise InputError(f"{sheet.name} has no line for the nodes {absent}.")
        rows = [by_node[node] for node in nodes]
    elif len(rows) != len(nodes) or not nodes[-1].isdecimal():  # an empty line has no features
        spare = not any(row.filled for row in sheet.lines[len(nodes) :])
        rows = _in_order(sheet, sheet.lines[: len(nodes) if spare else None], nodes)
    filled = [list(filter(None, row.cells)) for row in rows]
    if not sheet.header and all(len({*filter(str.isdecimal, c)}) == len(c) for c in filled):
        lists = [list(map(int, cells)) for cells in filled]
        rises = len(lists[0]) > 2 and all(a < b for each in lists for a, b in pairwise(each))
        if rises or len({*map(len, lists)}) > 1:
            sheet.notes.append(f"Each line of {sheet.name} lists the features that are 1.")
            ones = [index for each in lists for index in each]
            check_values(f"A row of {sheet.name}", max(ones))
            return sparse.csr_array((np.ones(len(ones)), ones, np.cumsum([0, *map(len, lists)])))
    sheet.require_width(rows, "feature")
    columns = enumerate(zip(*(row.cells for row in rows), strict=True), start=1)
    cells = {f"feature {i}": pa.array(column) for i, column in columns if any(column)}
    table = RawTable(sheet.name, cells, [row.line for row in rows], delimiter=sheet.delimiter)
    values = np.array([read_column(table, c, Reading("number", "")).parts[""] for c in cells]).T
    if np.isnan(values).any():
        raise sheet.refusal(rows[np.isnan(values).any(axis=1).argmax()], "lacks a number")
    return sparse.csr_array(values)
