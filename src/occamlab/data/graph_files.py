"""A folder of edges, labels and, optionally, features and a split."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from occamlab.data.dataset import Dataset
from occamlab.data.graph_features import read_features
from occamlab.data.graph_tables import NODE_COLUMNS, Sheet, find_file, node_name
from occamlab.data.graphs import assemble
from occamlab.data.labels import CONVENTIONAL_NAMES
from occamlab.data.opening import reading
from occamlab.data.tables.cells import is_missing, is_number
from occamlab.data.tables.grid import Row
from occamlab.errors import InputError
from occamlab.messages import counted, listing, quoted

_SOURCES = ("source", "src", "from", "u", "node1", "id1", "sourceid", "fromnodeid", "citing")
_TARGETS = ("target", "dst", "to", "v", "node2", "id2", "targetid", "tonodeid", "cited")
_PARTS = ("train", "training", "test", "testing", "val", "valid", "validation", "dev", "none")


def holds_graph(folder: Path) -> bool:
    with reading(folder, "a folder"):
        return find_file(folder, "edges") is not None


def read_graph(folder: Path, target: str | None) -> Dataset:
    paths = {role: find_file(folder, role) for role in ("edges", "labels", "features", "split")}
    if paths["labels"] is None:
        raise InputError(f"{folder} has edges but no labels. Add labels.txt, .csv or .tsv.")
    sheets = {role: Sheet.read(path) for role, path in paths.items() if path}
    edges = _edges(sheets["edges"], sheets["labels"])
    ends = {end for row in edges.rows for end in row.cells}
    labels, label_sheet = _labels(sheets["labels"], edges, ends, target)
    nodes = sorted(
        ends | labels.keys(), key=lambda n: (0, int(n), n) if n.isdecimal() else (1, 0, n)
    )
    notes = [*edges.notes, *label_sheet.notes]
    if unlisted := sorted(ends - labels.keys()):
        notes.append(f"{label_sheet.name} does not list the nodes {listing(unlisted, 5)}.")
    features, train, test = None, None, None
    if "features" in sheets:
        features, more = read_features(sheets["features"], nodes)
        notes += more
    if "split" in sheets:
        parts = _split(sheets["split"], nodes)
        train, test = (
            np.array([parts.get(node, "").startswith(word) for node in nodes])
            for word in ("train", "test")
        )
    number = {node: index for index, node in enumerate(nodes)}
    data = assemble(
        folder.resolve().name,
        np.array([[number[end] for end in row.cells] for row in edges.rows]).T,
        [None if is_missing(label := labels.get(node, "")) else label for node in nodes],
        features,
        train,
        test,
        names=None if nodes == [str(index) for index in range(len(nodes))] else tuple(nodes),
        notes=tuple(notes),
    )
    return replace(data, target=target)


def _edges(sheet: Sheet, labels: Sheet) -> Sheet:
    """The sheet with only the two ends in each row."""
    sheet = sheet.with_fields().under_titles(_SOURCES[:3], _TARGETS[:3])
    first, *body = sheet.rows
    elsewhere = {cell for row in body for cell in row.cells}
    elsewhere |= {row.cells[0] for row in labels.rows[1:]}
    is_words = not any(is_number(cell) or cell in elsewhere for cell in first.cells if cell)
    if body and not sheet.header and (is_words or first.cells[:3] == ["", "0", "1"]):
        sheet = sheet.with_header()
    if (width := sheet.width()) < 2:
        raise InputError(f"{sheet.name} must name two nodes on each line.")
    start = int(sheet.header is not None and not sheet.header[0] and width > 2)  # pandas' index
    source, target = sheet.column(*_SOURCES), sheet.column(*_TARGETS)
    if source is None or target is None or max(source, target) >= width:
        source, target = start, start + 1
    for row in sheet.rows:
        if not row.cells[source] or not row.cells[target]:
            raise InputError(f"{sheet.place(row)} has an edge with only one end.")
    rows = [Row(r.line, [node_name(r.cells[i]) for i in (source, target)]) for r in sheet.rows]
    notes = sheet.notes
    if any(any(row.cells[start + 2 :]) for row in sheet.rows):
        note = f"Only columns {source + 1} and {target + 1} of {sheet.name} are read"
        notes = [*notes, f"{note}: edges have no weights or types."]
    return replace(sheet, lines=rows, notes=notes)


def _labels(
    sheet: Sheet, edges: Sheet, ends: set[str], target: str | None
) -> tuple[dict[str, str], Sheet]:
    if _names_nodes(sheet, ends):
        labels, sheet = _by_name(sheet, ends, CONVENTIONAL_NAMES, target)
        if not ends & labels.keys():
            raise InputError(
                f"{sheet.name} and {edges.name} have no node in common: the first has "
                f"{listing(labels, 3)}, and the second {listing(sorted(ends), 3)}."
            )
        _require_numbers_alike(ends, edges, labels.keys(), sheet)
        _require_numbers_alike(labels.keys(), sheet, ends, edges)
        return labels, sheet
    first, *body = (_whole_line(row) for row in sheet.rows)
    last_is_needed = "0" in ends and str(sum(bool(r.cells) for r in sheet.lines) - 1) in ends
    if not is_number(first) and not is_missing(first) and first not in body and not last_is_needed:
        sheet = sheet.with_header()
    if target is not None and [target] != sheet.header:
        raise InputError(f"{sheet.name} has no column {quoted(target)}.")
    values = _values(sheet)
    start = int("0" not in ends and str(len(values)) in ends)
    labels = {str(node): label for node, label in enumerate(values, start)}
    for row in edges.rows:
        if unknown := [end for end in row.cells if end not in labels]:
            raise InputError(
                f"{edges.place(row)} has the node {quoted(unknown[0])}, but {sheet.name} has "
                f"{counted(len(values), 'label')}, for the nodes {start} to "
                f"{len(values) - 1 + start}. Add the missing lines, or put each node beside its "
                "label."
            )
    if start or "0" not in ends:
        note = f"The first label of {sheet.name} was taken as that of node {start}."
        sheet = replace(sheet, notes=[*sheet.notes, note])
    return labels, sheet


def _require_numbers_alike(
    nodes: Collection[str], sheet: Sheet, others: Collection[str], other_sheet: Sheet
) -> None:
    """Beside plain numbers, 1,000 or NaN is a slip that would make a new node."""
    if all(map(str.isdecimal, others)) and (odd := [n for n in nodes if not n.isdecimal()]):
        raise InputError(
            f"{sheet.name} has the nodes {listing(sorted(odd), 3)}, but {other_sheet.name} writes "
            "every node as a plain number. Write them alike, and list a node that has a name in "
            "both files."
        )


def _split(sheet: Sheet, nodes: list[str]) -> dict[str, str]:
    known = set(nodes)
    if _names_nodes(sheet, known):
        parts, _ = _by_name(sheet, known, ("split", "set"), None)
        if unknown := parts.keys() - known:
            raise InputError(f"{sheet.name} has nodes that the graph lacks: {listing(unknown)}.")
    else:
        values = _values(sheet)
        values = values[values[0].lower() not in _PARTS and not is_missing(values[0]) :]
        if not all(map(str.isdecimal, nodes)):
            raise InputError(f"The nodes have names, so {sheet.name} needs each beside its part.")
        if len(values) != len(nodes):
            raise InputError(
                f"{sheet.name} has {counted(len(values), 'line')} for {len(nodes):,} nodes. Give "
                "one for each numbered node, or put each node beside its part."
            )
        parts = dict(zip(nodes, values, strict=True))
    if odd := {p for p in parts.values() if p.lower() not in _PARTS and not is_missing(p)}:
        raise InputError(
            f"{sheet.name} holds {listing(sorted(odd))}. Use train, test, val or none."
        )
    return {node: part.lower() for node, part in parts.items()}


def _names_nodes(sheet: Sheet, known: Collection[str]) -> bool:
    """Whether a column holds the nodes. A lone column may have spaces in its values."""
    pairs = [row for row in sheet.rows if row.filled > 1]
    if any(node_name(row.cells[0]) in known for row in pairs):
        return True
    return sheet.delimiter != " " and 2 * len(pairs) > len(sheet.rows)


def _whole_line(row: Row) -> str:
    return " ".join(row.cells).strip()


def _values(sheet: Sheet) -> list[str]:
    """One value for each line."""
    # Under a header, pandas writes a missing value as "". Any other empty line is ambiguous.
    rows = [row for row in sheet.lines if row.filled or (sheet.header and row.cells)]
    kept = {row.line for row in rows}
    for row in sheet.lines:
        if row.line < rows[-1].line and row.line not in kept:
            raise InputError(
                f"{sheet.place(row)} is empty, but each line stands for a node. Remove it, or "
                "write NA there."
            )
    return [_whole_line(row) for row in rows]


def _by_name(
    sheet: Sheet, known: Collection[str], names: tuple[str, ...], chosen: str | None
) -> tuple[dict[str, str], Sheet]:
    """The values of one column, by node."""
    sheet = sheet.under_titles(NODE_COLUMNS, names)
    first, *body = sheet.rows
    elsewhere = {cell for row in body for cell in row.cells if cell}
    is_data = any(is_number(c) or node_name(c) in known or c in elsewhere for c in first.cells)
    if not sheet.header and not (first.cells[0] and is_data):
        sheet = sheet.with_header()
    header = sheet.header or []
    if len(header) <= 2 and sheet.delimiter == " ":
        pairs = [Row(row.line, [row.cells[0], " ".join(row.cells[1:])]) for row in sheet.rows]
        sheet = replace(sheet, lines=pairs)
    width, node = sheet.width(), sheet.column(*NODE_COLUMNS) or 0
    if chosen is not None and chosen not in header:
        raise InputError(f"{sheet.name} has no column {quoted(chosen)}.")
    column = sheet.column(*names) if chosen is None else header.index(chosen)
    if column is None and not any(any(row.cells[2:]) for row in sheet.rows):
        column = 1 - node
    if column is None or max(column, node) >= width:
        raise InputError(
            f"{sheet.name} has {width} columns. Keep the nodes and one other, or head that one "
            f"{names[0]!r}."
        )
    values: dict[str, str] = {}
    for row in sheet.rows:
        name, value = node_name(row.cells[node]), row.cells[column]
        if not name:
            raise InputError(f"{sheet.place(row)} names no node.")
        if values.setdefault(name, value) != value:
            raise InputError(
                f"{sheet.place(row)} gives the node {quoted(name)} the {names[0]} {quoted(value)}, "
                f"but an earlier line gave it {quoted(values[name])}."
            )
    return values, sheet
