"""Claims, and the one rule that decides them.

A claim puts a quantity in a range. It holds if the quantity's 90% confidence interval lies inside
the range, fails if the interval lies outside, and is inconclusive otherwise: each verdict is a
one-sided test at 5%. A claim about several cases holds if all do, and fails if one does at 5%
divided by their number.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from occamlab import Estimate

LEVEL = 0.05
THIN = "too few functions repeat"

Verdict = Literal["holds", "fails", "inconclusive"]


@dataclass(frozen=True)
class Claim:
    """`rule` says what was measured and what range it was held to, or why nothing was."""

    statement: str
    rule: str
    measured: Estimate | None
    verdict: Verdict
    too_large: bool = False


def judge(
    statement: str,
    quantity: str,
    values: ArrayLike,
    *,
    above: float = -math.inf,
    below: float = math.inf,
    within: float = math.inf,
    noise: float = 0.0,
    missing: str = "a run diverged",
) -> Claim:
    """Decide a claim from `values`, of shape (repeats,) or (cases, repeats).

    `within` is the range from minus to plus that much.
    `noise` is a standard error that the repeats share, such as the test set's. It widens Student's
    interval in quadrature. The case reported is the one least favourable to the claim.
    `missing` is the reason given if a value is not finite.

    >>> judge("It gains.", "gain", [2.0, 2.2, 2.4], above=0).verdict
    'holds'
    >>> judge("It gains.", "gain", [-2.0, 1.0, 4.0], above=0).verdict
    'inconclusive'
    """
    above, below = max(above, -within), min(below, within)
    cases = np.atleast_2d(np.asarray(values, float))
    count, repeats = cases.shape
    if not np.isfinite(cases).all():
        return untested(statement, missing)
    if repeats < 2:
        return untested(statement, "one run gives no error")
    means, errors = cases.mean(1), cases.std(1, ddof=1) / math.sqrt(repeats)

    def reach(level: float) -> np.ndarray:
        return np.hypot(stats.t.isf(level, repeats - 1) * errors, stats.norm.isf(level) * noise)

    inside = np.minimum(means - above, below - means)
    verdict: Verdict = "inconclusive"
    worst = (inside - reach(LEVEL)).argmin()
    if (inside > reach(LEVEL)).all():
        verdict = "holds"
    elif (slack := inside + reach(LEVEL / count)).min() < 0:
        verdict, worst = "fails", slack.argmin()
    measured = Estimate(
        float(means[worst]), math.hypot(errors[worst], noise), f"mean of {repeats} seeds"
    )
    among = f", in the worst of {count} cases" if count > 1 else ""
    return Claim(statement, f"{quantity}{among}: {_range(above, below)}", measured, verdict)


def judge_exact(statement: str, quantity: str, cases: ArrayLike, **limits: Any) -> Claim:
    """`judge`, for one value a case that has no sampling error."""
    claim = judge(statement, quantity, np.repeat(np.reshape(cases, (-1, 1)), 2, axis=1), **limits)
    return replace(claim, measured=claim.measured and Estimate(claim.measured.value, None, "exact"))


def judge_counted(statement: str, quantity: str, values: ArrayLike, **limits: Any) -> Claim:
    """`judge`, where NaN stands for counts too thin to fit."""
    return judge(statement, quantity, values, missing=THIN, **limits)


def judge_estimate(statement: str, quantity: str, found: Estimate | None, **limits: Any) -> Claim:
    """`judge`, for one figure that comes with its own standard error."""
    if found is None or found.stderr is None:
        return untested(statement, THIN)
    claim = judge(statement, quantity, [found.value] * 2, noise=found.stderr, **limits)
    return replace(claim, measured=found)


def untested(statement: str, reason: str) -> Claim:
    return Claim(statement, f"not measured: {reason}", None, "inconclusive")


def too_large(statement: str, needs: str) -> Claim:
    return replace(untested(statement, f"it needs the full scale and {needs}"), too_large=True)


def denial(claim: Claim) -> Claim:
    """For a statement that puts the quantity outside the range that `claim` was judged by."""
    if claim.measured is None:
        return claim
    opposite: dict[Verdict, Verdict] = {"holds": "fails", "fails": "holds"}
    verdict = opposite.get(claim.verdict, claim.verdict)
    return replace(claim, rule=": not ".join(claim.rule.rsplit(": ", 1)), verdict=verdict)


def _range(above: float, below: float) -> str:
    if math.isinf(above) or math.isinf(below):
        return f"below {below:g}" if math.isinf(above) else f"above {above:g}"
    return f"between {above:g} and {below:g}"
