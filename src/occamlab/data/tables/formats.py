"""Reading a table file's cells: delimited text, xlsx and Parquet."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from occamlab.data import limits
from occamlab.data.messages import listing, quoted
from occamlab.data.opening import read_bytes, reading
from occamlab.data.tables.cells import is_number
from occamlab.data.tables.grid import SAMPLE_ROWS, Grid, Row, find_table
from occamlab.errors import InputError

# The comma is last, and loses ties, because it also occurs inside numbers.
_DELIMITERS = "\t;|,"
_OTHER_FORMATS = (".xls", ".ods", ".json", ".jsonl", ".npy", ".pt", ".pkl", ".h5", ".zip", ".bin")
_SUPPORTED = "Use a CSV, TSV, xlsx, Parquet or npz file, or a folder of MNIST or CIFAR files."
BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_table(path: Path) -> Grid:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path)
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in _OTHER_FORMATS:
        raise InputError(f"Cannot read {path}: {suffix} files are not supported. {_SUPPORTED}")
    return _delimited(path)


def _parquet(path: Path) -> Grid:
    import pyarrow.parquet as pq

    with reading(path, "a Parquet file"), pq.ParquetFile(path) as file:
        limits.check_cells(path.name, file.metadata.num_rows * file.metadata.num_columns)
        return Grid(path.name, file.read().to_pandas())


def _workbook(path: Path) -> Grid:
    import openpyxl

    sheets: dict[str, list[Row]] = {}
    with reading(path, "an xlsx file"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # some programs record the wrong size
            rows, size = [], 0
            for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
                limits.check_cells(path.name, size := size + len(values))
                cells = [
                    v.strip() if isinstance(v, str) else "" if v is None else v for v in values
                ]
                rows.append(Row(line, cells))
            if any(row.filled for row in rows):
                sheets[sheet.title] = rows
    if not sheets:
        raise InputError(f"{path.name} has no rows.")
    title = max(sheets, key=lambda title: sum(row.filled for row in sheets[title]))
    rows = sheets.pop(title)
    width = max(len(row.cells) for row in rows)
    limits.check_cells(path.name, width * sum(row.filled > 0 for row in rows))
    padded = [Row(r.line, r.cells + [""] * (width - len(r.cells))) for r in rows if r.filled]
    notes = [f"Read the largest sheet, {quoted(title)}, not {listing(sheets)}."] if sheets else []
    return find_table(path.name, padded, notes)


def _delimited(path: Path) -> Grid:
    return find_table(path.name, *delimited_rows(path))


def delimited_rows(path: Path) -> tuple[list[Row], list[str], str]:
    """A text file's rows, notes on reading them, and the delimiter."""
    text, notes = _decode(path, read_bytes(path, limits.MAX_TEXT_BYTES))
    if declared := re.match(r'"?sep=(.)"?[^\w\r\n]*(?=[\r\n])', text):  # a hint for Excel
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = _delimiter(text)
    if delimiter != "\t" and '" ' in text:  # padding between a closing quote and the delimiter
        text = re.sub(rf'" +(?=[{re.escape(delimiter)}\r\n])', '"', text)
    rows, size = [], 0
    try:
        for row in _rows(text, delimiter, strict=True):
            limits.check_cells(path.name, size := size + len(row.cells))
            rows.append(row)
    except csv.Error as error:
        raise InputError(
            f"{path.name} is truncated or has an unmatched quote after line "
            f"{rows[-1].line if rows else 0} ({error})."
        ) from None
    if not text.endswith(("\n", "\r")):
        _check_last_line(path.name, rows)
    return rows, notes, delimiter


def _decode(path: Path, content: bytes) -> tuple[str, list[str]]:
    declared = next((name for bom, name in BOMS.items() if content.startswith(bom)), None)
    if declared is None and content[:200].count(0) > len(content[:200]) / 3:
        declared = "utf-16-le" if content[0] else "utf-16-be"
    notes = []
    with reading(path, "a text table"):
        try:
            text = content.decode(declared or "utf-8")
        except UnicodeDecodeError as error:
            is_cut_utf8 = error.reason == "unexpected end of data" and not content[:-3].isascii()
            if declared or is_cut_utf8:
                raise
            # Five bytes mean nothing in Windows-1252; escaping them keeps names distinct.
            text = content.decode("cp1252", errors="backslashreplace")
            notes.append("The file is not UTF-8, and was read as Windows-1252.")
    if binary := re.search("[\x00-\x08]", text):
        line = text.count("\n", 0, binary.start()) + 1
        raise InputError(
            f"{path} is damaged or is not a text table: line {line} holds the control character "
            f"{binary[0]!r}. {_SUPPORTED}"
        )
    return text.replace("\ufeff", "").rstrip("\x1a"), notes


def _rows(text: str, delimiter: str, *, strict: bool) -> Iterator[Row]:
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines,
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict,
    )
    for cells in reader:
        yield Row(reader.line_num, list(map(str.strip, cells)))


def _delimiter(text: str) -> str:
    """The character that cuts the most lines into the same number of fields."""

    def agreement(delimiter: str) -> float:
        try:
            rows = list(islice(_rows(text[: 1 << 22], delimiter, strict=False), SAMPLE_ROWS))
        except csv.Error:
            return 0
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(widths.values(), default=0)

    best = max(_DELIMITERS, key=agreement)
    # Spaces also occur inside cells, so they count only where nothing else comes close.
    return " " if agreement(" ") > 2 * agreement(best) + 1 else best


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
