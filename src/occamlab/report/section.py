"""A report is a list of sections, and this is all that one may hold.

Text is plain, and never read as markup. Absolute paths in it are shortened, except in `Names`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.figure import Figure

Summary = dict[str, Any]


@dataclass(frozen=True)
class Finding:
    """One plain statement, with its number and what to do next. Scripts know it by its `key`.

    `gain` is the measured fall in error from taking the next step. It orders the actions.
    """

    key: str
    tone: Literal["good", "neutral", "warning"]
    title: str
    detail: str
    next_step: str
    gain: float = 0.0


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
    """Each row starts with its label. A row whose last cell is None is left out.

    With a `title` it is folded away under that.
    """

    rows: Sequence[Sequence[str | Names | None]]
    headings: Sequence[str] = ()
    title: str = ""


@dataclass(frozen=True)
class Notes:
    """A list, without its empty entries. With a `title` it is folded away under that."""

    lines: Sequence[str | None]
    title: str = ""


@dataclass(frozen=True)
class Rows:
    """Training rows, each with its caption. No other block may quote an input's cell.

    Each of `contents` is an image of shape (channels, height, width) on any scale, a text, or
    cells by the name of their column. Long texts and wide rows are cut short.
    """

    contents: Sequence["np.ndarray | str | Mapping[str, str]"]
    captions: Sequence[str]


Block = str | Plot | Table | Notes | Rows


@dataclass(frozen=True)
class Section:
    """One part of a report.

    Attributes:
        title: Its heading on the page, which later sections with that title share.
        summary: JSON values, which join the report's summary under these keys.
        findings: They join the report's list, on the page, in the terminal and in the summary.
        body: What the page shows under the heading: paragraphs, plots, tables, notes and rows.
        folded: Whether the page folds it away, for those who want the theory.
        passed: Short names of checks that found nothing, such as "leaks". They share one line.
        files: Further files for the report's folder: each one's name, and what makes its text.
        lead: The plot for the first screen, which the body does not repeat.
    """

    title: str
    summary: Summary = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    body: Sequence[Block] = ()
    folded: bool = False
    passed: Sequence[str] = ()
    files: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    lead: Plot | None = None

    @property
    def shown_rows(self) -> int:
        return sum(len(block.captions) for block in self.body if isinstance(block, Rows))

    def without_rows(self) -> Self:
        """Its files go too, since they list training rows."""
        body = [block for block in self.body if not isinstance(block, Rows)]
        body += [f"The rows were left out, and so was {name}." for name in self.files]
        findings = [
            replace(each, next_step=f"{each.next_step} Drop --no-rows to get that file.")
            if any(name in each.next_step for name in self.files)
            else each
            for each in self.findings
        ]
        return replace(self, findings=findings, body=body, files={})
