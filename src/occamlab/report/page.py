"""The audit's report, and the self-contained pages that show results."""

import base64
import html
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from rich.console import Group

from occamlab.estimate import Estimate
from occamlab.files import replacing
from occamlab.report.formatting import percent, power
from occamlab.report.style import as_svg
from occamlab.report.terminal import audit_text, plain_text
from occamlab.text import printable


class Report:
    """What `audit` found. It shows as a page in a notebook, and as text when printed.

    Attributes:
        summary: The numbers and findings, as nested dictionaries of JSON values.
    """

    _template = "audit.html"

    def __init__(self, summary: dict[str, Any], figures: Mapping[str, Figure]) -> None:
        self.summary = summary
        images = {name: image_address(figure) for name, figure in figures.items()}
        self._page = render(self._template, **summary, images=images)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write `report.html` and `summary.json` into the folder, and return the page's path."""
        page = Path(folder).expanduser() / "report.html"
        write_together({page: self._page, page.with_name("summary.json"): as_json(self.summary)})
        return page

    def __rich__(self) -> Group:
        return audit_text(self.summary)

    def __str__(self) -> str:
        return plain_text(self.__rich__())

    def __repr__(self) -> str:
        return f"<Report: {self.summary['findings'][0]['title']}>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="occamlab audit" sandbox srcdoc="{html.escape(self._page)}" '
            'style="width:100%;height:900px;border:0"></iframe>'
        )


def render(template: str, /, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("occamlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, percent=_percent, count="{:,}".format, power=power)
    return printable(environment.get_template(template).render(values))


def image_address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure)).decode()


def as_json(values: Mapping[str, Any]) -> str:
    return json.dumps(values, indent=2, allow_nan=False) + "\n"


def write_together(texts: Mapping[Path, str]) -> None:
    """Replace files only once all of the new ones are written."""
    with ExitStack() as stack:
        for path, text in texts.items():
            stack.enter_context(replacing(path)).write_text(text, encoding="utf-8")


def _estimate(section: Mapping[str, Any], name: str) -> Estimate:
    return Estimate(section[name], section.get(f"{name}_stderr"), "")


def _number(section: Mapping[str, Any], name: str) -> str:
    return "none" if section[name] is None else str(_estimate(section, name))


def _percent(section: Mapping[str, Any], name: str) -> str:
    return percent(_estimate(section, name))
