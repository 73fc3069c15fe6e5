"""What `compare` returns: its summary, its page and its plot."""

import html
import os
import warnings
from pathlib import Path
from typing import Any

from rich.console import Console

from occamlab.report.page import as_json, image_address, render, write_together
from occamlab.report.ranking import ranking_figure, ranking_text, table_cells


class Comparison:
    """What `compare` found. It shows as a page in a notebook, and as a table when printed.

    Attributes:
        summary: The ranking and findings, as nested dictionaries of JSON values.
    """

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary
        with warnings.catch_warnings():
            # The table spells out a name that the plot's font cannot.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            image = image_address(ranking_figure(summary))
        self._page = render("comparison.html", **summary, cells=table_cells(summary), image=image)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `comparison.html` and `comparison.json` into the folder; return the page's path."""
        page = Path(folder).expanduser() / "comparison.html"
        write_together({page: self._page, page.with_suffix(".json"): as_json(self.summary)})
        return page

    def __str__(self) -> str:
        console = Console(width=100, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            console.print(ranking_text(self.summary))
        return "\n".join(line.rstrip() for line in capture.get().splitlines())

    def __repr__(self) -> str:
        return f"<Comparison: {self.summary['findings'][0]['title']!r}>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="occamlab compare" sandbox srcdoc="{html.escape(self._page)}" '
            'style="width:100%;height:900px;border:0"></iframe>'
        )
