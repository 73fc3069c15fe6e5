"""The exponent of P(f) = C / rank^alpha."""

from dataclasses import dataclass

import numpy as np

from occamlab.estimate import Estimate
from occamlab.functions.counts import FunctionCounts, require_counts
from occamlab.functions.replicates import jackknife_stderr

FIRST_RANK = 3  # the two commonest functions, usually the constants, are off the line
MIN_COUNT = 20
MIN_LAST_RANK = 10


@dataclass(frozen=True)
class ZipfFit:
    """A power law fitted to the ranks that were counted well.

    Attributes:
        alpha: The exponent, or None where too few functions repeat.
        amplitude: C, the line's probability at rank 1.
        ranks: The first and last rank fitted.
        reason: Why there is no fit, or None.
    """

    alpha: Estimate | None
    amplitude: float | None
    ranks: tuple[int, int] | None
    reason: str | None = None


def fit(counts: FunctionCounts) -> ZipfFit:
    """Fit ln P = ln C - alpha ln rank, from rank 3 to the last function drawn 20 times.

    Every decade of ranks has the same weight. Rarer functions are left out, since their counts
    flatten the line: with them, a true exponent of 1 comes out near 0.55. The error is a jackknife
    over replicate groups. It covers sampling noise, not the choice of inputs.

    >>> drawn = np.random.default_rng(0).zipf(1.5, size=100_000)
    >>> counts = FunctionCounts.from_labels((drawn[:, None] >> np.arange(40)) & 1)
    >>> round(fit(counts).alpha.value, 1)
    1.5
    """
    require_counts(counts)
    # Leaving a group out reorders the functions, so some below the threshold are needed too.
    _, by_group = counts.frequent(MIN_COUNT // 2)
    totals = by_group.sum(axis=1)
    last = int(np.count_nonzero(totals >= MIN_COUNT))
    if last < MIN_LAST_RANK:
        reason = (
            f"too few functions repeat: a fit needs {MIN_LAST_RANK} drawn {MIN_COUNT} times or "
            f"more, and {counts.total:,} draws gave {last}"
        )
        return ZipfFit(None, None, None, reason)

    alpha, count_at_rank_one = _line(totals[:last])
    without_group = [
        _line(np.sort(totals - by_group[:, group])[::-1][:last])[0]
        for group in np.flatnonzero(counts.group_totals)
    ]
    method = f"least squares in log rank over ranks {FIRST_RANK} to {last:,}"
    estimate = counts.estimate(alpha, float(jackknife_stderr(np.array(without_group))), method)
    return ZipfFit(estimate, count_at_rank_one / counts.total, (FIRST_RANK, last))


def _line(sorted_counts: np.ndarray) -> tuple[float, float]:
    counts = sorted_counts[FIRST_RANK - 1 :]
    ranks = np.arange(FIRST_RANK, len(sorted_counts) + 1)
    weights = 1 / ranks / np.sum(1 / ranks)
    log_ranks = np.log(ranks)
    centered = log_ranks - weights @ log_ranks
    excess = 0.0
    for _ in range(2):
        log_counts = np.log(np.maximum(counts - excess, 0.5))
        alpha = -(weights * centered) @ log_counts / (weights @ centered**2)
        # Sorting noisy counts promotes the lucky ones. For Poisson counts under a power law,
        # that adds 1 / (2 alpha) to the count at every rank.
        excess = 1 / (2 * max(alpha, 0.25))
    return float(alpha), float(np.exp(weights @ (log_counts + alpha * log_ranks)))
