"""Intervals around a regression's predictions, from its misses on held-out rows.

They are normalised conformal intervals (Papadopoulos, Gammerman and Vovk, 2008). The usual miss is
estimated as a function of the prediction. With n misses divided by it, the interval reaches the
ceil((n + 1) coverage)-th smallest, times the usual miss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from occamlab._core.arguments import real_number
from occamlab._core.errors import InputError

_ROWS_A_KNOT, _MOST_KNOTS, _MOST_RATIOS = 150, 10, 1999
_NARROWEST = 0.02  # of the mean miss


@dataclass(frozen=True)
class Intervals:
    """For each target: the `usual` miss at some `predictions`, and the sorted `ratios` to it.

    >>> intervals = Intervals.fit(np.zeros(19), np.arange(1.0, 20))
    >>> intervals.around(np.array([100.0]), 0.9).round()
    array([[ 82., 118.]])
    """

    predictions: Sequence[Sequence[float]]
    usual: Sequence[Sequence[float]]
    ratios: Sequence[Sequence[float]]

    @classmethod
    def fit(cls, predictions: np.ndarray, targets: np.ndarray) -> Self:
        columns = (each.reshape(len(each), -1).T.astype(float) for each in (predictions, targets))
        return cls(*map(list, zip(*map(_fit_one, *columns), strict=True)))

    def around(self, predictions: np.ndarray, coverage: float) -> np.ndarray:
        """The low and the high end, along a new last axis."""
        if not 0 < real_number("coverage", coverage) < 1:
            raise InputError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        count = len(self.ratios[0])
        if (rank := math.ceil(round((count + 1) * coverage, 9))) > count:
            raise InputError(
                f"{count:,} held-out misses cannot promise a coverage of {coverage:g}. "
                f"The most is {math.floor(1e4 * count / (count + 1)) / 1e4:g}."
            )
        columns = predictions.reshape(len(predictions), len(self.ratios)).T
        parts = zip(columns, self.predictions, self.usual, self.ratios, strict=True)
        reach = [
            np.interp(at, knots, usual) * ratios[rank - 1] for at, knots, usual, ratios in parts
        ]
        half = np.stack(reach, 1).reshape(predictions.shape)
        return np.stack([predictions - half, predictions + half], -1)


def _fit_one(predictions: np.ndarray, targets: np.ndarray) -> list[list[float]]:
    misses, count = np.abs(targets - predictions), len(targets)
    bins = np.array_split(np.argsort(predictions), np.clip(count // _ROWS_A_KNOT, 1, _MOST_KNOTS))
    knots = [float(np.median(predictions[rows])) for rows in bins]
    floor = _NARROWEST * float(misses.mean()) or 1.0
    usual = [max(floor, float(misses[rows].mean())) for rows in bins]
    ratios = np.sort(misses / np.interp(predictions, knots, usual))
    kept = min(count, _MOST_RATIOS)
    ranks = -(-np.arange(1, kept + 1) * (count + 1) // (kept + 1))  # rounded up, so never narrower
    return [knots, usual, ratios[ranks - 1].tolist()]
