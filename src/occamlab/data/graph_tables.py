"""One file of a graph's folder, as rows of cells."""

import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

from occamlab.data.labels import plain_whole
from occamlab.data.tables.cells import tidy
from occamlab.data.tables.formats import delimited_rows
from occamlab.data.tables.grid import Row
from occamlab.errors import InputError
from occamlab.messages import counted, listing

_STEMS = {
    "edges": ("edges", "edge", "edgelist", "edge_list"),
    "labels": ("labels", "label"),
    "features": ("features",),
    "split": ("split", "splits"),
}
NODE_COLUMNS = ("node", "nodeid", "id", "vertex", "name")
_TITLE_ROWS = 6
_SUFFIX = re.compile(r"\.(txt|csv|tsv)(\.gz)?$")


def find_file(folder: Path, role: str) -> Path | None:
    found = sorted(
        path
        for path in folder.iterdir()
        if _SUFFIX.search(name := path.name.lower()) and _SUFFIX.sub("", name) in _STEMS[role]
    )
    if len(found) > 1:
        raise InputError(f"{folder} holds {listing(p.name for p in found)}. Keep one of them.")
    return found[0] if found else None


def node_name(cell: str) -> str:
    """One name for a node's number, however a program or a keyboard wrote it."""
    return unicodedata.normalize("NFKC", cell) if cell.isdecimal() else plain_whole(cell)


@dataclass(frozen=True)
class Sheet:
    """`lines` keeps the empty ones, which mean something where a line stands for a node."""

    name: str
    lines: list[Row]
    delimiter: str
    notes: list[str]
    header: list[str] | None = None

    @classmethod
    def read(cls, path: Path) -> "Sheet":
        rows, notes, delimiter = delimited_rows(path)
        rows = [_tidied(row) for row in rows if not _is_comment(row, delimiter)]
        if not any(row.filled for row in rows):
            raise InputError(f"{path.name} has no rows.")
        return cls(path.name, rows, delimiter, [f"{path.name}: {note}" for note in notes])

    @property
    def rows(self) -> list[Row]:
        return [row for row in self.lines if row.filled]

    def with_fields(self) -> "Sheet":
        """Cut at white space, if the file was too short or ragged to show a delimiter."""
        if any(len(row.cells) > 1 for row in self.lines):
            return self
        return replace(self, lines=[Row(r.line, "".join(r.cells).split()) for r in self.lines])

    def with_header(self) -> "Sheet":
        """The first row names the columns."""
        first = self.rows[0]
        lines = [row for row in self.lines if row.line > first.line]
        if not any(row.filled for row in lines):
            raise InputError(f"{self.name} has a header but no rows.")
        note = f"Line {first.line} of {self.name} was taken as a header."
        return replace(self, lines=lines, header=first.cells, notes=[*self.notes, note])

    def under_titles(self, *columns: tuple[str, ...]) -> "Sheet":
        """If an early row has one name from each of `columns`, it is the header."""
        for row in self.rows[:_TITLE_ROWS]:
            named = replace(self, header=row.cells)
            if all(named.column(*names) is not None for names in columns):
                return replace(self, lines=self.lines[self.lines.index(row) :]).with_header()
        return self

    def column(self, *names: str) -> int | None:
        """The first of these names that the header has."""
        header = [re.sub(r"[\W_]", "", cell.lower()) for cell in self.header or ()]
        return next((header.index(name) for name in names if name in header), None)

    def width(self) -> int:
        """The number of fields, which every row must share."""
        rows = self.rows
        width = len(rows[len(rows) // 2].cells)
        for row in rows:
            if len(row.cells) != width:
                raise InputError(
                    f"{self.place(row)} has {counted(len(row.cells), 'field')}, but other lines "
                    f"have {width}. Start a title or remark with #."
                )
        return width

    def place(self, row: Row) -> str:
        return f"Line {row.line} of {self.name}"


def _tidied(row: Row) -> Row:
    return row if "".join(row.cells).isascii() else Row(row.line, list(map(tidy, row.cells)))


def _is_comment(row: Row, delimiter: str) -> bool:
    """A name such as #python, in a table with delimiters, is a node."""
    if not row.cells or not row.cells[0].startswith(("#", "%")) or row.cells[0] == "#N/A":
        return False
    return delimiter == " " or row.filled == 1 or not row.cells[0][1:2].isalnum()
