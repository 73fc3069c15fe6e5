"""Self-contained pages, and the JSON that is saved with them."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from occamlab._core.text import printable, without_paths
from occamlab.report.formatting import warnings_first
from occamlab.report.section import Section, Summary
from occamlab.report.style import as_svg


def report_page(command: str, title: str, sections: Sequence[Section], summary: Summary) -> str:
    findings, run = warnings_first(summary["findings"]), summary["run"]
    return render(
        "report.html", command=command, title=title, sections=sections, findings=findings, run=run
    )


def render(template: str, /, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("occamlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shared=without_paths, address=image_address)
    return printable(environment.get_template(template).render(values))


def image_address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure)).decode()


def as_json(values: Mapping[str, Any]) -> str:
    return json.dumps(values, indent=2, allow_nan=False) + "\n"
