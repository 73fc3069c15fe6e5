"""Total variation, measured on draws that had no part in choosing where to look."""

import math

import numpy as np

from occamlab._core.estimate import Estimate
from occamlab.counts.agreement.pairing import Pairing, Side
from occamlab.counts.replicates import share_stderr

_MOST_UNRESOLVED = 0.2


def total_variation(pairing: Pairing) -> Estimate:
    """The largest P(A) - Q(A) over sets A of functions, from below.

    Half of the draws choose A and the other half measure it, and then they change places. Summing
    the counted |P - Q| instead would find two samples of one law far apart.
    """
    ours, theirs = pairing.first.halves(), pairing.second.halves()
    folds = [_fold((ours[i], theirs[i]), (ours[1 - i], theirs[1 - i])) for i in (0, 1)]
    # The mean of the errors holds however the two folds are correlated.
    value, stderr, unresolved = np.mean(folds, axis=0)
    warning = None
    if unresolved > _MOST_UNRESOLVED:
        warning = (
            f"{unresolved:.0%} of the probability is on functions too rare to compare, so the "
            "distance may be higher by as much"
        )
    return pairing.estimate(value, stderr, "cross-fitted lower bound", warning)


def _fold(choosing: tuple[Side, Side], measuring: tuple[Side, Side]) -> tuple[float, float, float]:
    ours, theirs = choosing
    known = _repeated(ours) | _repeated(theirs)
    gaps = (ours.probabilities - theirs.probabilities) * known
    chosen, with_the_rest = gaps > 0, gaps.sum() < 0
    shares, variance = [], 0.0
    for side in measuring:
        rest = side.draws - side.by_group[known].sum(axis=0)
        inside = side.by_group[chosen].sum(axis=0) + with_the_rest * rest
        shares.append(inside.sum() / side.total)
        variance += float(share_stderr(inside, side.draws)) ** 2
    unresolved = min(1 - side.probabilities[known].sum() for side in measuring)
    return shares[0] - shares[1], math.sqrt(variance), unresolved


def _repeated(side: Side) -> np.ndarray:
    """Functions that came from two bodies or more. The others are judged together."""
    return (side.counts >= side.complete_from) & (np.count_nonzero(side.by_group, axis=1) > 1)
