"""Delimited text. CleverCSV finds the separator, and Arrow reads the bulk of a long file."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from occamlab._core.errors import InputError
from occamlab.data import limits
from occamlab.data.readers.cells import is_missing, is_number, number
from occamlab.data.readers.layout import SAMPLE_ROWS, Row, find_table
from occamlab.data.readers.opening import plain_text
from occamlab.data.readers.table import USUAL_MARKERS, RawTable, in_parallel, without_markers

_FIRST_LINES = re.compile(rb"(?:[^\r\n]*\r?\n){%d}" % SAMPLE_ROWS)
_QUOTED = r'"(?:[^"]++|"")*+"'
_BARE_QUOTE = re.compile(r'(?:^|\t) *"(?!(?:[^"\t\n]|"")*+" *(?:\t|$))', re.MULTILINE)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_NO_ROW = re.compile(r"```\w*|sep=.?")  # around a table copied from Markdown; a hint for Excel


def find_delimiter(text: str, default: str = ",") -> str:
    text = re.sub(rf"(?<![^\n ,;|\t]){_QUOTED}", "x", text[: 1 << 20])
    lines = [line[:20_000] for line in text.split("\n", 60)[:60]]
    lines = lines[: max(3, 5_000_000 // (1 + sum(map(len, lines))))]
    # Spaces also occur inside cells, and tabs seldom do.
    usual = [each for each in "\t,;|" if 2 * sum(each in line for line in lines) > len(lines)]
    offered = ["\t"] if "\t" in usual else usual or list(",;\t| ")
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=offered)
    delimiter = (dialect and dialect.delimiter) or (usual or [default])[0]
    # Columns lined up with spaces may have a tab before the last.
    top, middle = (lines[i].partition("\t")[0].strip() for i in (0, len(lines) // 2))
    numbers = [is_number(word) or is_missing(word) for word in middle.split()]
    is_aligned = all(numbers) or (any(numbers) and "  " in middle and "  " in top)
    is_aligned &= " " in top and len(numbers) > 1 and not is_number(middle)
    return " " if delimiter == "\t" and is_aligned else delimiter


def split_rows(name: str, text: str, delimiter: str) -> list[Row]:
    limits.check_cells(name, text.count("\n") + (delimiter != " ") * text.count(delimiter))
    # Text corpora are often written without quoting, and a quotation must not swallow their lines.
    quoting: Any = csv.QUOTE_MINIMAL
    if delimiter == "\t" and _BARE_QUOTE.search(text):
        is_regular = len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1
        quoting = csv.QUOTE_NONE if is_regular else quoting
    if delimiter == " ":
        text = re.sub(r"(?m) +$", "", text.replace("\t", " "))
    elif delimiter != "\t":  # padding after a closing quote
        edge = rf"\n{re.escape(delimiter)}"
        text = re.sub(rf"(?<![^ {edge}])({_QUOTED})(?: +(?=[{edge}]))?", r"\1", text)
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True
    )
    rows, size = [Row(0, [])], 0
    try:
        for cells in reader:
            limits.check_cells(name, size := size + len(cells))
            if not (cells and _NO_ROW.fullmatch(cells[0]) and not any(cells[1:])):
                rows.append(Row(reader.line_num, list(map(str.strip, cells))))
    except csv.Error as error:
        cause = str(error).replace("larger than field limit", "past the limit of characters")
        raise InputError(
            f"{name} is truncated or has an unmatched quote after line {rows[-1].line} ({cause})."
        ) from None
    return rows[1:]


def read_delimited(name: str, content: bytes, notes: list[str]) -> RawTable:
    delimiter = find_delimiter(plain_text(content[: 1 << 20].decode(errors="ignore").encode()))
    if table := _read_long(name, content, notes, delimiter):
        return table
    return find_table(name, split_rows(name, plain_text(content), delimiter), notes, delimiter)


def _read_long(name: str, content: bytes, notes: list[str], delimiter: str) -> RawTable | None:
    """The table, if only its first and last lines need a look: the others are a full row each."""
    start = head.end() if (head := _FIRST_LINES.match(content)) else len(content)
    stop = content.rfind(b"\n", start, -10_000) + 1
    first, last = content[:start], content[stop:]
    if not stop or first.count(b'"') % 2 or last.count(b'"') % 2:
        return None
    # Arrow would keep NUL, and drop the quotation marks of a TSV file written without quoting.
    if content.find(b"\0") >= 0 or (delimiter == "\t" and content.find(b'"') >= 0):
        return None
    bulk = np.frombuffer(content, np.uint8)[start:stop]
    parts = np.array_split(bulk, 1 + len(bulk) // 2**18)
    count = sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)
    limits.check_cells(name, count)
    ends = split_rows(name, plain_text(first + last), delimiter)
    ends = [Row(line + count * (line > SAMPLE_ROWS), cells) for line, cells in ends]
    table = find_table(name, ends, list(notes), delimiter)
    limits.check_cells(name, count * len(table.cells))
    # Numbers are converted as they are read, unless a cell in the middle is no plain number.
    for types in ({column: _type(cells) for column, cells in table.cells.items()}, {}):
        with suppress(pa.ArrowInvalid):
            types = dict.fromkeys(table.cells, pa.string()) | types
            middle = pyarrow.csv.read_csv(
                pa.BufferReader(bulk),
                pyarrow.csv.ReadOptions(column_names=list(types), block_size=1 << 22),
                pyarrow.csv.ParseOptions(delimiter=delimiter),
                pyarrow.csv.ConvertOptions(column_types=types, null_values=USUAL_MARKERS),
            )
            return _joined(table, middle) if len(middle) == count else None
    return None


def _type(ends: pa.Array) -> pa.DataType:
    """Classes and codes must keep their spelling, and 1.234 may be over a thousand."""
    cells = set(ends.to_pylist()) - set(USUAL_MARKERS)
    if len(cells) <= 100 or not all(map(_PLAIN_NUMBER.fullmatch, cells)):
        return pa.string()
    if any(number(cell, ",") is None for cell in cells):
        return pa.float64()
    return pa.string() if "." in "".join(cells) else pa.int64()


def _joined(ends: RawTable, middle: pa.Table) -> RawTable | None:
    def is_blank(name: str) -> Any:
        if middle[name].type != pa.string():
            return middle[name].is_null()
        return pc.is_in(pc.utf8_trim(middle[name], " \t\ufeff"), pa.array(["", name]))

    # Such cells at both ends of a row mean an empty row or a repeated header.
    first, last = middle.column_names[0], middle.column_names[-1]
    if pc.any(is_blank(first)).as_py() and pc.any(pc.and_(is_blank(first), is_blank(last))).as_py():
        return None
    texts = (column for column in middle.columns if column.type == pa.string())
    padded = in_parallel(
        lambda text: pc.any(pc.starts_with(text, ' "')).as_py(), texts, len(middle)
    )
    if any(padded):  # Arrow keeps the quotes that follow a space
        return None
    cells, cut = {}, int(np.sum(ends.lines <= SAMPLE_ROWS))
    for name, values in ends.cells.items():
        if middle[name].type != pa.string():
            values = without_markers(values).cast(middle[name].type)
        cells[name] = pa.chunked_array([values[:cut], *middle[name].chunks, values[cut:]])
    lines = np.insert(ends.lines, cut, SAMPLE_ROWS + 1 + np.arange(len(middle)))
    return replace(ends, cells=cells, lines=lines, has_points=pa.float64() in middle.schema.types)
