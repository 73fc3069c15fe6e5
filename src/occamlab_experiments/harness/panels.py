"""An experiment's figure, as data: rows of panels of lines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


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

    With no `y_label`, it shares the vertical axis of the first in its row. `cells` is a map of
    values from -1 (red) to 1 (blue), with its first cell at x = y = 1.
    """

    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log: str = ""
    y_limits: tuple[float, float] | None = None
    x_limits: tuple[float, float] | None = None
    cells: ArrayLike | None = None


def averaged(
    x: ArrayLike, values: ArrayLike, label: str | None = None, color: int = 0, style: str = "o-"
) -> Line:
    """The mean over repeats, the last axis, in a band from the lowest to the highest."""
    values = np.asarray(values)
    return Line(x, values.mean(1), label, color, style, (values.min(1), values.max(1)))


def scatter(
    x: np.ndarray, probability: np.ndarray, label: str | None = None, color: int = 0
) -> Line:
    """Points that would overlap are drawn once."""
    cells = np.column_stack([x, np.log10(probability).round(2)])
    kept = np.unique(cells, axis=0, return_index=True)[1]
    return Line(x[kept], probability[kept], label, color, ".")


def in_rows(panels: Sequence[Panel], columns: int) -> list[Sequence[Panel]]:
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]
