"""A report is a list of sections, and this is all that one may hold.

Text is plain, and never read as markup. Absolute paths in it are shortened, except in `Names`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Summary = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """One plain statement, with its number and what to do next. Scripts know it by its `key`."""

    key: str
    tone: Literal["good", "neutral", "warning"]
    title: str
    detail: str
    next_step: str


@dataclass(frozen=True)
class Plot:
    """`draw` is called only if the page is made. `description` is for those who cannot see it."""

    draw: Callable[[], "Figure"]
    description: str


@dataclass(frozen=True)
class Names:
    """A table's cell of the data's own names, which are never mistaken for paths."""

    names: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Each row starts with its label. A row whose last cell is None is left out."""

    rows: Sequence[Sequence[str | Names | None]]
    headings: Sequence[str] = ()


@dataclass(frozen=True)
class Notes:
    """A list, without its empty entries. With a `title` it is folded away under that."""

    lines: Sequence[str | None]
    title: str = ""


Block = str | Plot | Table | Notes


@dataclass(frozen=True)
class Section:
    """One part of a report.

    Attributes:
        title: Its heading on the page. A section with none comes before the findings.
        summary: JSON values, which join the report's summary under these keys.
        findings: They join the report's list, on the page, in the terminal and in the summary.
        body: What the page shows under the heading: paragraphs, plots, tables and notes.
    """

    title: str
    summary: Summary = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    body: Sequence[Block] = ()
