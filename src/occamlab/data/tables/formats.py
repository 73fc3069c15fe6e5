"""Reading a table file's cells: delimited text, xlsx and Parquet."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from occamlab.data import limits
from occamlab.data.opening import read_characters, reading
from occamlab.data.tables.cells import is_number
from occamlab.data.tables.grid import SAMPLE_ROWS, Grid, Row, find_table
from occamlab.errors import InputError
from occamlab.messages import listing, quoted

# The comma is last, and loses ties, because it also occurs inside numbers.
_DELIMITERS = "\t;|,"
_OTHER_FORMATS = (".xls", ".ods", ".json", ".jsonl", ".npy", ".pt", ".pkl", ".h5", ".zip", ".bin")
_SUPPORTED = "Use a CSV, TSV, xlsx, Parquet or npz file, or a folder of MNIST or CIFAR files."
_WORKBOOK, _PARQUET = (".xlsx", ".xlsm"), (".parquet", ".pq")
TABLE_SUFFIXES = (".csv", ".tsv", *_WORKBOOK, *_PARQUET)
_SHEET_ROWS = 2**20  # as in Excel
_QUOTED = r'"(?:[^"]++|"")*+"'
_BARE_QUOTE = re.compile(r'(?:^|\t) *"(?!(?:[^"\t\n]|"")*+" *(?:\t|$))', re.MULTILINE)
_FENCE = re.compile(r"```\w*")  # around a table copied from Markdown


def read_table(path: Path) -> Grid:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOK:
        return _workbook(path)
    if suffix in _PARQUET:
        return _parquet(path)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"Cannot read {path}: {suffix} files are not supported. {_SUPPORTED}")
    return find_table(path.name, *delimited_rows(path))


def _parquet(path: Path) -> Grid:
    import pyarrow.parquet as pq

    with reading(path, "a Parquet file"), pq.ParquetFile(path) as file:
        limits.check_cells(path.name, file.metadata.num_rows * file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(group.total_byte_size for group in groups)
        limits.check_bytes(path, size, 4 * limits.MAX_VALUES)
        return Grid(path.name, file.read().to_pandas())


def _workbook(path: Path) -> Grid:
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    with reading(path, "an xlsx file"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        with zipfile.ZipFile(file) as archive:
            limits.check_bytes(path, sum(member.file_size for member in archive.infolist()))
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible" and (rows := _sheet_rows(path.name, sheet)):
                sheets[sheet.title] = rows
    if not sheets:
        raise InputError(f"{path.name} has no rows.")
    title = max(sheets, key=lambda title: sum(row.filled for row in sheets[title]))
    rows = sheets.pop(title)
    width = max(len(row.cells) for row in rows)
    limits.check_cells(path.name, width * len(rows))
    padded = [Row(r.line, r.cells + [""] * (width - len(r.cells))) for r in rows]
    notes = [f"Read the largest sheet, {quoted(title)}, not {listing(sheets)}."] if sheets else []
    return find_table(path.name, padded, notes)


def _sheet_rows(name: str, sheet: Any) -> list[Row]:
    """The rows that hold something."""
    sheet.reset_dimensions()  # some programs record the wrong size
    rows, size = [], 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        if line > _SHEET_ROWS:
            raise InputError(f"{name} is past the limit of {_SHEET_ROWS:,} rows in a sheet.")
        limits.check_cells(name, size := size + len(values))
        cells = [v.strip() if isinstance(v, str) else "" if v is None else v for v in values]
        if (row := Row(line, cells)).filled:
            rows.append(row)
    return rows


def delimited_rows(path: Path) -> tuple[list[Row], list[str], str]:
    """A text file's rows, notes on reading them, and the delimiter."""
    text, notes = read_characters(path, "a text table", _SUPPORTED)
    if notes and text.endswith("\ufffd"):
        raise InputError(f"{path.name} is truncated: it stops inside a character.")
    if declared := re.match(r'"?sep=(.)"?[^\w\n]*(?=\n)', text):  # a hint for Excel
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = _delimiter(text)
    # Counted before any is stored. Runs of spaces are one delimiter, so those are counted below.
    limits.check_cells(path.name, text.count("\n") + (delimiter != " ") * text.count(delimiter))
    if delimiter != "\t" and '" ' in text:  # padding between a closing quote and the delimiter
        edge = rf"\n{re.escape(delimiter)}"
        text = re.sub(rf"(?<![^ {edge}])({_QUOTED})(?: +(?=[{edge}]))?", r"\1", text)
    if bare_quotes := delimiter == "\t" and _has_bare_quotes(text):
        notes.append("Quotation marks were read as part of the text.")
    rows: list[Row] = []
    size = 0
    try:
        for row in _rows(text, delimiter, bare_quotes=bare_quotes):
            limits.check_cells(path.name, size := size + len(row.cells))
            if not (len(row.cells) == 1 and _FENCE.fullmatch(row.cells[0])):
                rows.append(row)
    except csv.Error as error:
        place = f"after line {rows[-1].line if rows else 0}"
        if "field limit" in str(error):
            raise InputError(
                f"{path.name} has an unmatched quote {place}, or a cell past the limit of "
                f"{csv.field_size_limit():,} characters. Parquet holds longer texts."
            ) from None
        raise InputError(
            f"{path.name} is truncated or has an unmatched quote {place} ({error})."
        ) from None
    if not text.endswith("\n"):
        _check_last_line(path.name, rows)
    return rows, notes, delimiter


def _has_bare_quotes(text: str) -> bool:
    """Whether a tab-separated file was written without quoting, as many text corpora are.

    Then a cell that opens with a quotation mark must not swallow the lines that follow.
    """
    if not _BARE_QUOTE.search(text):
        return False
    return len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1


def _rows(text: str, delimiter: str, *, bare_quotes: bool) -> Iterator[Row]:
    lines = io.StringIO(text)
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_NONE if bare_quotes else csv.QUOTE_MINIMAL,
    )
    for cells in reader:
        yield Row(reader.line_num, list(map(str.strip, cells)))


def _delimiter(text: str) -> str:
    """The character that cuts the most lines into the same number of fields."""
    unquoted = re.sub(rf"(?<![^\n {_DELIMITERS}]){_QUOTED}", "_", text[: 1 << 22])
    lines = unquoted.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS]

    def agreement(delimiter: str | None) -> int:
        widths = Counter(len(line.split(delimiter)) for line in lines)
        return max((times for width, times in widths.items() if width > 1), default=0)

    best = max(_DELIMITERS, key=agreement)
    # Spaces also occur inside cells, so they count only where nothing else comes close.
    return " " if agreement(None) > 2 * agreement(best) + 1 else best


def _check_last_line(name: str, rows: list[Row]) -> None:
    """A download that stops inside the last label would otherwise invent a class."""
    if len(rows) < 10 or not rows[-1].filled:
        return
    position, last = len(rows[-1].cells) - 1, rows[-1].cells[-1]
    if not last or is_number(last):
        return
    above = Counter(row.cells[position] for row in rows[:-1] if len(row.cells) > position)
    if last not in above and any(n > 2 and cell.startswith(last) for cell, n in above.items()):
        raise InputError(
            f"{name} looks truncated: line {rows[-1].line} stops at {quoted(last)}. "
            "If that is the whole value, end the file with a line break."
        )
