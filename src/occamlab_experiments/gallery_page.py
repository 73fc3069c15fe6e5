"""The claims of several experiments, as one page and as a table for a terminal."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from occamlab._core.errors import InputError
from occamlab._core.text import printable
from occamlab.report.page import render
from occamlab_experiments.panels import STANDINGS, measurement, standing

Summary = Mapping[str, Any]


def tally(experiments: Iterable[Summary]) -> dict[str, int]:
    """How many claims have each standing."""
    counts = Counter(standing(claim) for each in experiments for claim in each["claims"])
    return {name: counts[name] for name in STANDINGS}


def chapters(summary: Summary) -> dict[str, list[Summary]]:
    grouped: dict[str, list[Summary]] = {}
    for experiment in summary["experiments"]:
        grouped.setdefault(experiment["chapter"], []).append(experiment)
    return grouped


def gallery_page(summary: Summary, folder: Path) -> str:
    """`folder` holds each experiment's PNG."""
    finished = [each["name"] for each in summary["experiments"] if not each["error"]]
    return render(
        "gallery.html",
        **summary,
        chapters=chapters(summary),
        images={name: _small_image(folder / f"{name}.png") for name in finished},
        tally=tally,
        standing=standing,
        measurement=measurement,
    )


def gallery_text(summary: Summary) -> Group:
    headings = [name.capitalize() for name in STANDINGS]
    table = Table("Experiment", *headings, box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    errors = []
    for each in summary["experiments"]:
        if each["error"]:
            errors.append(Text(f"{each['name']} did not finish: {printable(each['error'])}", "red"))
        else:
            table.add_row(each["name"], *(str(count or "") for count in tally([each]).values()))
    table.add_row("All claims", *map(str, summary["counts"].values()), style="bold")
    return Group(table, *errors)


def _small_image(path: Path) -> str:
    """With a palette, the figures take a third of the room of their PNG or SVG files."""
    buffer = io.BytesIO()
    try:
        with Image.open(path, formats=["PNG"]) as image:
            image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(buffer, "PNG")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}. Delete it to have it redone.") from error
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
