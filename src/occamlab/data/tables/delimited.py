"""Delimited text. CleverCSV finds the separator, and Arrow reads the bulk of a long file."""

import csv
import io
import re
from dataclasses import replace
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from occamlab.data import limits
from occamlab.data.tables.cells import is_missing, is_number
from occamlab.data.tables.layout import SAMPLE_ROWS, Row, find_table
from occamlab.data.tables.table import Table
from occamlab.errors import InputError

_FIRST_LINES = re.compile(rf"(?:.*\n){{{SAMPLE_ROWS}}}")
_BARE_QUOTE = re.compile(r'(?:^|\t) *"(?!(?:[^"\t\n]|"")*+" *(?:\t|$))', re.MULTILINE)
_NO_ROW = re.compile(r"```\w*|sep=.?")  # around a table copied from Markdown; a hint for Excel


def find_delimiter(text: str, default: str = ",") -> str:
    lines = [line[:20_000] for line in text[: 1 << 22].split("\n", 100)[:100]]
    lines = lines[: max(3, 5_000_000 // (1 + sum(map(len, lines))))]
    dialect = clevercsv.Detector().detect("\n".join(lines), delimiters=list(",;\t| "))
    delimiter = (dialect and dialect.delimiter) or default
    # Columns lined up with spaces may have a tab before the last.
    words = (start := lines[len(lines) // 2].partition("\t")[0]).split()
    is_aligned = len(words) > 1 and all(is_number(word) or is_missing(word) for word in words)
    return " " if delimiter == "\t" and is_aligned and not is_number(start.strip()) else delimiter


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
        text = re.sub(rf'(?<![^ {edge}])("(?:[^"]++|"")*+")(?: +(?=[{edge}]))?', r"\1", text)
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


def read_delimited(name: str, text: str, notes: list[str]) -> Table:
    delimiter = find_delimiter(text)
    if table := _read_long(name, text, notes, delimiter):
        return table
    return find_table(name, split_rows(name, text, delimiter), notes, delimiter)


def _read_long(name: str, text: str, notes: list[str], delimiter: str) -> Table | None:
    """The table, if only its first and last lines need a look: the others are a full row each."""
    start = head.end() if (head := _FIRST_LINES.match(text)) else len(text)
    stop = text.rfind("\n", start, -10_000) + 1
    first, last = text[:start], text[stop:]
    if not stop or first.count('"') % 2 or last.count('"') % 2:
        return None
    # Arrow keeps the quotes of a cell that starts with a space, and drops bare ones.
    if '"' in text and (
        f'{delimiter} "' in text or (delimiter == "\t" and _BARE_QUOTE.search(text))
    ):
        return None
    bulk = np.frombuffer(text.encode(), np.uint8)[len(first.encode()) : -len(last.encode())]
    limits.check_cells(name, count := int(np.count_nonzero(bulk == ord("\n"))))
    ends = split_rows(name, first + last, delimiter)
    ends = [Row(line + count * (line > SAMPLE_ROWS), cells) for line, cells in ends]
    table = find_table(name, ends, list(notes), delimiter)
    limits.check_cells(name, count * len(table.cells))
    try:
        middle = pyarrow.csv.read_csv(
            pa.BufferReader(bulk),
            pyarrow.csv.ReadOptions(column_names=list(table.cells), block_size=1 << 23),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(table.cells, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    # Such cells at both ends of a row mean an empty row or a repeated header.
    edges = (
        pc.is_in(pc.ascii_trim_whitespace(middle[i]), pa.array(["", middle.column_names[i]]))
        for i in (0, -1)
    )
    if len(middle) != count or pc.any(pc.and_(*edges)).as_py():
        return None
    cut = int(np.sum(table.lines <= SAMPLE_ROWS))
    cells = {
        column: pa.chunked_array([values[:cut], *middle[column].chunks, values[cut:]])
        for column, values in table.cells.items()
    }
    lines = np.insert(table.lines, cut, SAMPLE_ROWS + 1 + np.arange(count))
    return replace(table, cells=cells, lines=lines)
