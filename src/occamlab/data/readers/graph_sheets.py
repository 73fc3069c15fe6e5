"""One file of a graph's folder, as rows of cells."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from occamlab._core.errors import InputError
from occamlab._core.messages import counted, listing, quoted
from occamlab.data.labels import plain_whole
from occamlab.data.readers.cells import is_missing, is_number, tidy
from occamlab.data.readers.delimited import find_delimiter, split_rows
from occamlab.data.readers.layout import Row
from occamlab.data.readers.opening import plain_text, read_utf8

NODE_COLUMNS = ("node", "nodeid", "id", "vertex", "name")
_REMARK = re.compile(r"(?m)^ *[#%](?!N/A)(?:\W.*|[^,;\t\n]*)$")  # but #python,3 is a node


def find_file(folder: Path, role: str) -> Path | None:
    pattern = rf"(?i){role.removesuffix('s')}(s|_?list)?\.(txt|csv|tsv)(\.gz)?"
    if len(found := sorted(p.name for p in folder.iterdir() if re.fullmatch(pattern, p.name))) > 1:
        raise InputError(f"{folder} holds {listing(found)}. Keep one of them.")
    return folder / found[0] if found else None


def node_name(cell: str) -> str:
    """One name for a node's number, however a program or a keyboard wrote it."""
    return unicodedata.normalize("NFKC", cell) if cell.isdecimal() else plain_whole(cell)


@dataclass
class Sheet:
    """`lines` keeps the empty ones, which mean something where a line stands for a node."""

    name: str
    lines: list[Row]
    delimiter: str
    header: list[str]
    notes: list[str]

    @classmethod
    def read(cls, path: Path, titles: Collection[str], nodes: Collection[str] = ()) -> "Sheet":
        """The header is an early row with one of `titles`, or a first row of unknown words."""
        content, notes = read_utf8(path, "a text table")
        text = tidy(f"|{plain_text(content)}|")[1:-1]  # with its empty first and last lines
        delimiter = find_delimiter(_REMARK.sub("", text), default=" ")
        lines = split_rows(path.name, _REMARK.sub("```", text), delimiter)
        if not (rows := [row for row in lines if row.filled]):
            raise InputError(f"{path.name} has no rows.")
        first, below = rows[0].cells, {cell for row in rows[1:] for cell in row.cells}
        is_data = any(is_number(c) or is_missing(c) or c in below or c in nodes for c in first if c)
        is_data |= len(first) == 1 and "0" in nodes and str(len(rows) - 1) in nodes
        # pandas heads its index with nothing, and an array's columns with 0, 1 and so on.
        counting = list(map(str, range(len(first))))
        is_numbered = first == counting and len(first) > 2 and len(rows) == len(nodes) + 1
        headers = [row for row in rows[:6] if row.filled > 1 and _position(row.cells, titles) >= 0]
        if not is_data or is_numbered or first == ["", *counting[:-1]]:
            headers.append(rows[0])
        if headers:
            lines = [row for row in lines if row.line > headers[0].line]
            notes.append(f"Line {headers[0].line} was taken as a header.")
        if not any(row.filled for row in lines):
            raise InputError(f"{path.name} has a header but no rows.")
        header = headers[0].cells if headers else []
        return cls(path.name, lines, delimiter, header, [f"{path.name}: {note}" for note in notes])

    @property
    def rows(self) -> list[Row]:
        return [row for row in self.lines if row.filled]

    def column(self, names: Collection[str]) -> int:
        return _position(self.header, names)

    def refusal(self, row: Row, cause: str) -> InputError:
        return InputError(f"Line {row.line} of {self.name} {cause}.")

    def require_width(self, rows: list[Row], noun: str = "field") -> int:
        width = len(rows[len(rows) // 2].cells)
        if odd := next((row for row in rows if len(row.cells) != width), None):
            cause = f"has {counted(len(odd.cells), noun)}, but others have {width}"
            raise self.refusal(odd, f"{cause}. Start a title or remark with #")
        return width

    def by_node(self) -> dict[str, Row]:
        """The other cells of each line, by the node that it names."""
        found, position = dict[str, Row](), max(0, self.column(NODE_COLUMNS))
        for row in self.rows:
            cells = list(row.cells)
            if not (node := node_name(cells.pop(min(position, len(cells) - 1)))):
                raise self.refusal(row, "names no node")
            if (earlier := found.setdefault(node, Row(row.line, cells)).cells) != cells:
                cause = f"an earlier line gave it {listing(earlier)}"
                raise self.refusal(row, f"has the node {quoted(node)}, but {cause}")
        return found


def _position(header: list[str], names: Collection[str]) -> int:
    plain = [re.sub(r"[\W_]", "", cell.lower()) for cell in header]
    return next((plain.index(name) for name in names if name in plain), -1)
