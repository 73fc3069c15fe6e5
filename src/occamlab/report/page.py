"""Self-contained pages, and the JSON that is saved with them."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from occamlab._core.text import printable
from occamlab.report.formatting import estimate_in, percent, power, warnings_first
from occamlab.report.style import as_svg


def render(template: str, /, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("occamlab.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, percent=_percent, count="{:,}".format, power=power)
    environment.filters.update(warnings_first=warnings_first)
    return printable(environment.get_template(template).render(values))


def image_address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure)).decode()


def as_json(values: Mapping[str, Any]) -> str:
    return json.dumps(values, indent=2, allow_nan=False) + "\n"


def _number(section: Mapping[str, Any], name: str) -> str:
    return "none" if section[name] is None else str(estimate_in(section, name))


def _percent(section: Mapping[str, Any], name: str) -> str:
    return percent(estimate_in(section, name))
