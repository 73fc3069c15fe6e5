"""The slope a of ln P = a ln P_reference + c.

Least squares on the logarithms would drop the functions that one sampler missed, and would mistake
the noise in the reference for signal. This is a Poisson regression with an instrument: one half of
the reference picks and orders the functions, the other half predicts their counts, and then the
halves change places.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from occamlab._core.estimate import Estimate
from occamlab.counts.agreement.pairing import Pairing
from occamlab.counts.replicates import jackknife_stderr

FEWEST_FUNCTIONS = 3
_LOWEST_COUNT = 5  # in half of the reference; a function has its full weight from three times this
_STEEPEST = 10.0


class Line(NamedTuple):
    slope: Estimate
    intercept: float


def fit_line(pairing: Pairing) -> Line | str:
    """The line, or why there is none."""
    lowest = max(_LOWEST_COUNT, pairing.second.complete_from)
    halves = [half.by_group for half in pairing.second.halves()]
    used = np.maximum(halves[0].sum(axis=1), halves[1].sum(axis=1)) > lowest
    drawn, halves = pairing.first.by_group[used], [half[used] for half in halves]
    shared = np.count_nonzero(drawn.any(axis=1))
    if shared < FEWEST_FUNCTIONS:
        return (
            f"a slope needs {FEWEST_FUNCTIONS} functions that both drew, each about {2 * lowest} "
            f"times or more in the reference, and there are {shared}"
        )
    counts, sums = drawn.sum(axis=1), [half.sum(axis=1) for half in halves]
    slope = _solve(counts, sums, lowest)
    without_group = [
        _solve(
            counts - drawn[:, group],
            [whole - half[:, group] for whole, half in zip(sums, halves, strict=True)],
            lowest,
        )
        for group in np.flatnonzero(pairing.first.draws + pairing.second.draws)
    ]
    if not np.isfinite([slope, *without_group]).all():
        return "the counts do not settle a slope: the functions are too few or too evenly drawn"
    share = counts.sum() / pairing.first.total
    warning = None if share >= 0.5 else f"its functions hold only {share:.0%} of the draws"
    stderr = float(jackknife_stderr(np.array(without_group)))
    method = f"Poisson regression over {len(counts):,} functions"
    intercept = np.log(share / (pairing.second.probabilities[used] ** slope).sum())
    return Line(pairing.estimate(slope, stderr, method, warning), float(intercept))


def _solve(counts: np.ndarray, halves: Sequence[np.ndarray], lowest: int) -> float:
    folds = []
    for picking, predicting in (halves, halves[::-1]):
        weights = np.minimum((picking - lowest) / (2 * lowest), 1)
        kept = weights > 0
        if kept.any():
            weights = weights[kept]
            observed = weights * counts[kept]
            folds.append((np.log(weights), np.log(picking[kept]), predicting[kept], observed))

    def excess(slope: float) -> float:
        total = 0.0
        for log_weights, instrument, predicting, observed in folds:
            # With this shift the power of a Poisson count is unbiased to first order.
            log_counts = np.log(np.maximum(predicting + (1 - slope) / 2, 0.25))
            expected = observed.sum() * softmax(log_weights + slope * log_counts)
            total += instrument @ (observed - expected)
        return total

    for reach in (2, _STEEPEST):
        if excess(1 - reach) > 0 > excess(1 + reach):
            return brentq(excess, 1 - reach, 1 + reach, xtol=1e-7)
    return np.nan
