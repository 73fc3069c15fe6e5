"""The kinds of line that many figures draw, and their layout."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from occamlab import zipf
from occamlab.counts.function_counts import FunctionCounts
from occamlab_experiments.panels import Line, Panel


def averaged(
    x: ArrayLike, values: ArrayLike, label: str | None = None, color: int = 0, style: str = "o-"
) -> Line:
    """The mean over repeats, the last axis, in a band from the lowest to the highest."""
    values = np.asarray(values)
    return Line(x, values.mean(1), label, color, style, (values.min(1), values.max(1)))


def rank_line(counts: FunctionCounts, label: str | None, color: int, style: str = "-") -> Line:
    return Line(*zipf.rank_probabilities(counts), label, color, style)


def scatter(
    x: np.ndarray, probability: np.ndarray, label: str | None = None, color: int = 0
) -> Line:
    """Points that would overlap are drawn once."""
    cells = np.column_stack([x, np.log10(probability).round(2)])
    kept = np.unique(cells, axis=0, return_index=True)[1]
    return Line(x[kept], probability[kept], label, color, ".")


def in_rows(panels: Sequence[Panel], columns: int) -> list[Sequence[Panel]]:
    return [panels[start : start + columns] for start in range(0, len(panels), columns)]
