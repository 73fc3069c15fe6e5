"""The order of the functions: its correlation between samplers, and the 90% boundary."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from occamlab._core.estimate import Estimate
from occamlab.counts.agreement.pairing import RESAMPLES, Pairing, resampled
from occamlab.counts.replicates import ratio_stderr

BOUNDARY_MASS = 0.9
_FEWEST_FUNCTIONS, _MOST_FUNCTIONS = 5, 1000
_LOWEST_COUNT = 5


class Ranking(NamedTuple):
    correlation: Estimate
    noise_floor: Estimate


def correlate_ranks(pairing: Pairing, rng: np.random.Generator) -> Ranking | str:
    """Spearman's correlation and what two samples of one law would give; or why there is none."""
    first, second = pairing.first, pairing.second
    value, functions = _spearman(first.counts, first.total, second.counts, second.total)
    if functions < _FEWEST_FUNCTIONS:
        return (
            f"ranking needs {_FEWEST_FUNCTIONS} functions likely enough to be drawn "
            f"{_LOWEST_COUNT} times in the smaller sample, and the sampler has {functions}"
        )
    if math.isnan(value):
        return "one sampler drew all the common functions equally often, or never"
    resamples = zip(resampled(first, rng), resampled(second, rng), strict=True)
    spread = np.nan_to_num([_spearman(*ours, *theirs)[0] for ours, theirs in resamples]).std(ddof=1)
    if_equal = np.nan_to_num(_dealt_again(pairing, rng))
    return Ranking(
        pairing.estimate(value, spread, f"Spearman's, over the first's {functions:,} commonest"),
        pairing.estimate(
            if_equal.mean(),
            if_equal.std(ddof=1),
            "mean and deviation when the pooled draws are dealt to the two at random",
        ),
    )


def boundary(pairing: Pairing, rng: np.random.Generator) -> Estimate | str:
    """The highest probability such that the functions at or above it hold 90% of the first."""
    side = pairing.first
    count = _boundary_count(side.counts, side.total)
    near = (count / 2 <= side.counts) & (side.counts <= 2 * count)
    clump = 1.0  # draws that come together, and so are worth one
    if pairing.sources[0].heads > 1 and count:
        variances = (ratio_stderr(side.by_group[near], side.draws) * side.total) ** 2
        clump = max(1.0, variances.sum() / side.counts[near].sum())
    if count < max(_LOWEST_COUNT * clump, side.complete_from):
        return "over a tenth of the draws are of functions too rare to count"
    spread = np.std([_boundary_count(*sample) / sample[1] for sample in resampled(side, rng)])
    # Sorting by noisy counts moves the boundary by up to about one count.
    stderr = math.hypot(spread, clump / side.total)
    method = f"counted; {np.count_nonzero(side.counts >= count):,} functions reach it"
    return pairing.sources[0].estimate(count / side.total, stderr, method)


def _boundary_count(counts: np.ndarray, total: int) -> float:
    ordered = np.sort(counts)[::-1]
    enough = np.cumsum(ordered) >= BOUNDARY_MASS * total
    return float(ordered[enough.argmax()]) if enough.any() else 0.0


def _spearman(
    ours: np.ndarray, our_total: int, theirs: np.ndarray, their_total: int
) -> tuple[float, int]:
    """The correlation, and the number of functions behind it."""
    # One sampler chooses: among functions common in either, unrelated orders look opposed.
    common = np.flatnonzero(ours * min(our_total, their_total) >= _LOWEST_COUNT * our_total)
    common = common[np.argsort(-ours[common], kind="stable")[:_MOST_FUNCTIONS]]
    x, y = (rankdata(counts[common]) - (len(common) + 1) / 2 for counts in (ours, theirs))
    scale = math.sqrt((x @ x) * (y @ y))
    return (x @ y / scale if scale else math.nan), len(common)


def _dealt_again(pairing: Pairing, rng: np.random.Generator) -> list[float]:
    """Under one law, each of a function's pooled draws goes to either sampler by a biased coin."""
    totals = pairing.first.total, pairing.second.total
    pooled = pairing.first.counts + pairing.second.counts
    lots = np.maximum(np.rint(pooled / _clumping(pairing)), 1).astype(np.int64)
    correlations = []
    for _ in range(RESAMPLES):
        ours = np.rint(pooled * rng.binomial(lots, totals[0] / sum(totals)) / lots)
        correlations.append(_spearman(ours, totals[0], pooled - ours, totals[1])[0])
    return correlations


def _clumping(pairing: Pairing) -> np.ndarray | float:
    """By how much sharing bodies multiplies each function's variance."""
    if all(counts.heads == 1 for counts in pairing.sources):
        return 1.0
    sides = pairing.first, pairing.second
    measured = sum(ratio_stderr(side.by_group, side.draws) ** 2 for side in sides)
    independent = sum(side.probabilities / side.total for side in sides)
    # One rare function's ratio is too noisy, so those of about the same count share theirs.
    _, octave = np.unique(np.frexp(sum(side.counts for side in sides))[1], return_inverse=True)
    return np.maximum(np.bincount(octave, measured / independent) / np.bincount(octave), 1)[octave]
