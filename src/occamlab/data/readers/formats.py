"""A file or a folder of parts as a `RawTable`, by the library for its format."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from occamlab._core.arguments import MAX_VALUES
from occamlab._core.errors import InputError
from occamlab._core.messages import listing
from occamlab.data import limits
from occamlab.data.readers.delimited import read_delimited
from occamlab.data.readers.opening import plain_text, read_utf8, reading
from occamlab.data.readers.table import RawTable, from_frame
from occamlab.data.readers.workbooks import read_workbook

_JSON, _LIBSVM = (".json", ".jsonl", ".ndjson"), (".libsvm", ".svm", ".svmlight")
_BINARY = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", ".arff", *_BINARY, *_JSON, *_LIBSVM)
_KINDS = "a table (CSV, TSV, Excel, ODS, Parquet, JSON, ARFF or LIBSVM)"
_LIBSVM_START = re.compile(
    r"(?:\s*(?:#.*|[-+\d]+ *)\n)*+\s*[-+.\d]+(?:[ \t]+(?:qid|\d+):[-+.\deE]+)+\s*[#\n]"
)
_ATTRIBUTE = re.compile(r"""(?im)^\s*@attribute\s+('.*?'|".*?"|\S+)\s+(date|integer|real)\b(.*)""")
_JAVA_DATE = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}
_SPLIT = re.compile(r"(?<![a-z])(train|test|val|dev)(?:ing|id|idation)?(?![a-z])")


def read_table(path: Path) -> RawTable:
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    with reading(path, _KINDS):
        if path.is_dir():
            return _parts(path)
        magic = np.fromfile(path, "S4", 1).tobytes() if path.is_file() else b""  # or else a pipe
        if magic == b"PAR1":
            return _parquet([path], path.name)
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return read_workbook(path)
        content, notes = read_utf8(path, _KINDS)
        if suffixes.isdisjoint((".csv", ".tsv")):
            text = re.sub(r"(?m)^```\w*$", "", plain_text(content))  # as copied from Markdown
            if re.search(r"(?im)^\s*@relation\s", text):
                return replace(_arff(path.name, text), notes=tuple(notes))
            if suffixes & {*_JSON} or re.match(r'\s*\[?\s*\{\s*"', text):
                return replace(_json(path.name, text), notes=tuple(notes))
            if suffixes & {*_LIBSVM} or _LIBSVM_START.match(text):
                return _libsvm(path.name, text)
        return read_delimited(path.name, content, notes)


def parquet_parts(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("[!._]*") if path.suffix in (".parquet", ".pq"))


def _parts(folder: Path) -> RawTable:
    """The training parts, and then the first of the test and validation parts that is labelled."""
    splits: dict[str, list[Path]] = {}
    for path in parquet_parts(folder):
        found = _SPLIT.search(re.sub("=[^/]*", "", path.relative_to(folder).as_posix().lower()))
        splits.setdefault(found[1] if found else "train", []).append(path)
    name, first = folder.resolve().name, splits.pop("train", None) or splits.popitem()[1]
    if len(places := {path.parent for path in first if "=" not in path.parent.name}) > 1:
        raise InputError(
            f"{folder} holds several data sets; pass one of {listing(sorted(places))}."
        )
    start = sum(pq.read_metadata(path).num_rows for path in first)
    for split in filter(splits.__contains__, ("test", "val", "dev")):
        if not {*pq.read_schema(first[0]).names} <= {*pq.read_schema(splits[split][0]).names}:
            continue
        table = _parquet([*first, *splits[split]], name)
        if all(len(table.cells[column][start:].drop_null()) for column in table.classes):
            note = f"The parts named {split!r} are the test set; only they and 'train' were read."
            return replace(table, test_start=start, notes=(note,))
    return _parquet(first, name)


def _parquet(paths: list[Path], name: str) -> RawTable:
    files = list(map(pq.read_metadata, paths))
    if len({frozenset(file.schema.names) for file in files}) > 1:
        raise InputError(f"The parts of {name} do not all have the same columns.")
    limits.check_cells(name, sum(file.num_rows * file.num_columns for file in files))
    groups = (file.row_group(group) for file in files for group in range(file.num_row_groups))
    limits.check_bytes(name, sum(group.total_byte_size for group in groups), 4 * MAX_VALUES)
    return from_frame(pq.read_table(paths if len(paths) > 1 else paths[0]), name)


def _arff(name: str, text: str) -> RawTable:
    layouts = {}

    def plain(found: re.Match[str]) -> str:
        """liac-arff has no dates or ranges, and would cut the fractions off "integers"."""
        if found[2].lower() == "date":
            layouts[found[1].strip("'\"")] = found[3].strip(" \t'\"")
        return f"@attribute {found[1]} {'string' if found[2].lower() == 'date' else 'real'}"

    text = _ATTRIBUTE.sub(plain, re.sub(r"(?im)^\s*(@attribute\s+[^\s{'\"]+)\s*", r"\1 ", text))
    content = arff.loads(re.sub(r"(?im)^(@relation)\s.*", r"\1 data", text.replace("\t", " ")))
    frame = pd.DataFrame(content["data"], columns=[column for column, _ in content["attributes"]])
    for column, layout in layouts.items():
        if re.fullmatch(rf"(\W?({'|'.join(_JAVA_DATE)}))+", layout):
            layout = re.sub("|".join(_JAVA_DATE), lambda found: _JAVA_DATE[found[0]], layout)
            frame[column] = pd.to_datetime(frame[column], format=layout)
    nominal = [column for column, kind in content["attributes"] if isinstance(kind, list)]
    table = from_frame(frame.astype(dict.fromkeys(nominal, "category")), name)
    return replace(table, label=[*table.cells][-1] if frame.columns[-1] in nominal else None)


def _json(name: str, text: str) -> RawTable:
    values, end = [], 0
    while gap := re.compile(r"[^\s,]").search(text, end):  # one document, or one on each line
        value, end = json.JSONDecoder().raw_decode(text, gap.start())
        values.append(value)
    rows, columns = values[0] if len(values) == 1 else values, None
    if isinstance(rows, dict):
        lists = [v for v in rows.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if "columns" in rows and "data" in rows:
            rows, columns = rows["data"], rows["columns"]
        elif lists:
            rows = max(lists, key=len)
        elif not any(isinstance(value, list | dict) for value in rows.values()):
            rows = [rows]
        elif isinstance(inner := next(iter(rows.values())), dict):
            # The rows are those that are numbered, or else the more numerous.
            by_row, by_column = ((all(map(str.isdigit, keys)), len(keys)) for keys in (rows, inner))
            rows = list(rows.values()) if by_row > by_column else rows
    frame = pd.DataFrame(rows, columns=columns, dtype=object)
    return from_frame(frame.set_axis(range(1, len(frame) + 1)), name)


def _libsvm(name: str, text: str) -> RawTable:
    from sklearn.datasets import load_svmlight_file

    x, y = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    if not len(y):
        raise InputError(f"{name} has no rows.")
    limits.check_cells(name, x.shape[0] * x.shape[1])
    columns = x.toarray(order="F").T
    cells = {f"feature {i}": pa.array(column) for i, column in enumerate(columns) if column.any()}
    lines = range(1, len(y) + 1)
    return RawTable(name, {**cells, "label": pa.array(y)}, lines, label="label", sparse=True)
