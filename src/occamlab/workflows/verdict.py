"""What Zipf fits at two sizes allow one to say about a prior."""

import math
from collections.abc import Sequence

from occamlab._core.estimate import Estimate
from occamlab.report.results import Verdict, ZipfAtSize

ZIPF_BAND = 0.2  # exponents this close to 1 count as Zipf's law
_STANDARD_ERRORS = 2.4  # Student's t for four subsets: 95% one-sided, or 95% for a difference
_SAME_EXPONENT = 0.1  # a smaller difference changes no conclusion, however well it is measured
# In any prior, the 2m functions one label from a constant are about equally likely.
_PAST_THE_SHELF = 10


def zipf_verdict(sizes: Sequence[ZipfAtSize]) -> Verdict:
    if len(sizes) < 2:
        return Verdict(None, "There are too few distinct inputs to compare two sizes.")
    small, large = sizes
    if small.alpha is None or large.alpha is None:
        unfitted = large if large.alpha is None else small
        return Verdict(None, f"At m = {unfitted.m}, {unfitted.reason}.")
    gap = abs(small.alpha.value - large.alpha.value)
    noise = math.hypot(_margin(small.alpha), _margin(large.alpha))
    if gap > max(noise, _SAME_EXPONENT):
        return Verdict(None, "The two sizes disagree, so no single exponent describes this prior.")

    alphas = small.alpha, large.alpha
    if all(max(abs(alpha.value - 1), _margin(alpha)) <= ZIPF_BAND for alpha in alphas):
        return Verdict("zipfian", f"Both exponents are within {ZIPF_BAND} of 1.")
    if all(alpha.value - _margin(alpha) > 1 + ZIPF_BAND for alpha in alphas):
        return Verdict("steeper", f"Both exponents are clearly above {1 + ZIPF_BAND}.")
    if all(alpha.value + _margin(alpha) < 1 - ZIPF_BAND for alpha in alphas):
        if large.constant_mass.value > 0.5:
            return Verdict(None, "The constants hold most of the probability, so it is not flat.")
        if any(size.last_rank < _PAST_THE_SHELF * size.m for size in sizes):
            return Verdict(None, "The fits cover too few ranks to show that it is flat.")
        return Verdict("flatter", f"Both exponents are clearly below {1 - ZIPF_BAND}.")
    return Verdict(None, "The exponents cannot be placed inside or outside the band around 1.")


def _margin(alpha: Estimate) -> float:
    return _STANDARD_ERRORS * (alpha.stderr or 0.0)
