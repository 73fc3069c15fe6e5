"""An experiment's figure, and its claims as a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from occamlab._core.estimate import Estimate
from occamlab._core.text import printable
from occamlab.report.style import BLUE, RED, panels

STANDINGS = {"holds": "green", "fails": "red", "inconclusive": "yellow", "too large": "dim"}
_SIGNS = LinearSegmentedColormap.from_list("signs", [RED, "white", BLUE], 255)


@dataclass(frozen=True)
class Line:
    """`color` indexes the palette, `style` is a Matplotlib format, and `band` is (low, high)."""

    x: ArrayLike
    y: ArrayLike
    label: str | None = None
    color: int = 0
    style: str = "-"
    band: tuple[ArrayLike, ArrayLike] | None = None


@dataclass(frozen=True)
class Panel:
    """`log` names the logarithmic axes: "", "x", "y" or "xy".

    `cells` is a map of values from -1 (red) to 1 (blue), with its first cell at x = y = 1.
    """

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log: str = ""
    y_limits: tuple[float, float] | None = None
    x_limits: tuple[float, float] | None = None
    cells: ArrayLike | None = None


def experiment_figure(title: str, rows: Sequence[Sequence[Panel]]) -> Figure:
    """A panel with no `y_label` shares the vertical axis of the first in its row.

    The last row may be short.
    """
    height = 3.5 if len(rows) == 1 else 2.7
    with panels(len(rows[0]), rows=len(rows), height=height) as (figure, flat):
        for row, row_axes in zip(rows, flat.reshape(len(rows), -1), strict=True):
            for panel, axes in zip(row, row_axes[: len(row)], strict=True):
                if not panel.y_label:
                    axes.sharey(row_axes[0])
                    axes.tick_params(labelleft=False)
                _draw(panel, axes)
            for axes in row_axes[len(row) :]:
                axes.remove()
        figure.suptitle(typeset(title))
    return figure


def _draw(panel: Panel, axes: Axes) -> None:
    if panel.cells is not None and np.size(panel.cells):
        y, x = (np.arange(size + 1) + 0.5 for size in np.shape(panel.cells))
        axes.pcolormesh(x, y, panel.cells, cmap=_SIGNS, vmin=-1, vmax=1)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    for line in panel.lines:
        color = to_hex(f"C{line.color}")  # now, while the palette is in force
        label = line.label and typeset(line.label)
        axes.plot(line.x, _finite(line.y), line.style, color=color, label=label, ms=4)
        if line.band is not None:
            low, high = map(_finite, line.band)
            axes.fill_between(line.x, low, high, color=color, alpha=0.2, lw=0)
    axes.set(
        title=typeset(panel.title), xlabel=typeset(panel.x_label), ylabel=typeset(panel.y_label)
    )
    axes.set(**{f"{axis}scale": "log" for axis in panel.log})
    if panel.y_limits is not None:
        axes.set_ylim(*panel.y_limits)
    if panel.x_limits is not None:
        axes.set_xlim(*panel.x_limits)
    if any(line.label for line in panel.lines):
        axes.legend(loc="best")


def typeset(text: str) -> str:
    """Lower what follows an underscore, and raise what follows a caret.

    >>> print(typeset("σ_w = 1, K_DNF, 2^(n-k) and 2^-n"))
    σ$_{w}$ = 1, K$_{DNF}$, 2$^{n-k}$ and 2$^{-n}$
    """
    return re.sub(r"([_^])(?:\(([\w+-]+)\)|(-?[^\W_]+))", r"$\1{\2\3}$", text)


def _finite(values: ArrayLike) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def standing(claim: Mapping[str, Any]) -> str:
    """The verdict, or "too large" for an inconclusive claim that a larger run would measure."""
    return "too large" if claim.get("too_large") else str(claim["verdict"])


def measurement(claim: Mapping[str, Any]) -> str:
    value, stderr = claim["value"], claim["stderr"]
    if value is None:
        return ""
    only_rounding = stderr is not None and stderr < 1e-14 * abs(value)
    return str(Estimate(value, None if only_rounding else stderr, ""))


def claims_text(summary: Mapping[str, Any]) -> Group:
    table = Table("Claim", "Measured", "Verdict", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.no_wrap = True
    for claim in summary["claims"]:
        table.add_row(
            Text.assemble(claim["statement"], "\n", (claim["rule"], "dim")),
            Text(measurement(claim)),
            Text(standing(claim), STANDINGS[standing(claim)]),
        )
    heading = Text(
        f"{summary['name']}, at the {summary['scale']} scale: {summary['title']}", "bold"
    )
    return Group(heading, *(Text(printable(note)) for note in summary["notes"]), table)
