"""Results that show as a page in a notebook and as text when printed, and save themselves."""

import html
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from matplotlib.figure import Figure
from rich.console import RenderableType

from occamlab._core.text import without_paths
from occamlab.report import posteriors, ranking, result_files
from occamlab.report.page import as_json, image_address, render
from occamlab.report.terminal import audit_text, features_text, plain_text


class Report:
    """What a workflow found.

    Attributes:
        summary: The numbers and findings, as nested dictionaries of JSON values.
    """

    _template: ClassVar[str]
    _text: ClassVar[Callable[[Mapping[str, Any]], RenderableType]]
    _files: ClassVar[result_files.ResultFiles]

    def __init__(
        self, summary: dict[str, Any], figures: Mapping[str, Figure], **extras: Any
    ) -> None:
        self.summary = without_paths(summary)
        # A command that is printed here must run here, so it keeps its paths.
        steps = zip(self.summary["findings"], summary["findings"], strict=True)
        self._findings = [shown | {"next_step": full["next_step"]} for shown, full in steps]
        images = {name: image_address(figure) for name, figure in figures.items()}
        self._page = render(self._template, **self.summary, **extras, images=images)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the page and its summary into the folder, and return the page's path.

        They replace an earlier result of the same kind. Any other file in their way is an error.
        """
        return self._files.write(folder, self._page, as_json(self.summary))[0]

    def __rich__(self) -> RenderableType:
        return type(self)._text(self.summary | {"findings": self._findings})

    def __str__(self) -> str:
        return plain_text(self.__rich__())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.summary['findings'][0]['title']!r}>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="occamlab report" sandbox srcdoc="{html.escape(self._page)}" '
            'style="width:100%;height:900px;border:0"></iframe>'
        )


class AuditReport(Report):
    """What `audit` found. It saves `report.html` and `summary.json`."""

    _template, _text = "audit.html", audit_text
    _files = result_files.AUDIT


class FeatureReport(Report):
    """What `occamlab features` found. It saves `report.html` and `summary.json`."""

    _template, _text = "features.html", features_text
    _files = result_files.FEATURES


class Comparison(Report):
    """What `compare` found. It saves `comparison.html` and `comparison.json`."""

    _template, _text = "comparison.html", ranking.ranking_text
    _files = result_files.COMPARISON

    def __init__(self, summary: dict[str, Any]) -> None:
        figures = {"ranking": ranking.ranking_figure(summary)}
        super().__init__(summary, figures, cells=ranking.table_cells(summary))


class PosteriorReport(Report):
    """What `occamlab posterior` found. It saves `posterior.html` and `posterior.json`."""

    _template, _text = "posterior.html", posteriors.posterior_text
    _files = result_files.POSTERIOR

    def __init__(self, summary: dict[str, Any]) -> None:
        super().__init__(
            summary,
            {"posterior": posteriors.posterior_figure(summary)},
            tables=posteriors.tables(summary),
            notes=posteriors.notes(summary),
            sampler_names=posteriors.NAMES,
        )
