"""The kernel's rank curve in words, and as JSON values. docs/formats.md describes the keys."""

import math

import numpy as np

from occamlab._core.estimate import Estimate
from occamlab.gp import RankCurve
from occamlab.report.formatting import power
from occamlab.report.results import Finding, KernelRanks
from occamlab.workflows.sections import Section, measured

_FLAT = 0.9  # ln of the median rank, as a share of ln of the last


def ranks_section(result: KernelRanks | str) -> Section:
    if isinstance(result, str):
        return measured("labels_log_rank", None, result)
    curve, labels = result.curve, result.labels
    possible = math.isfinite(labels.log_probability)
    log_probability = Estimate(labels.log_probability, None, curve.method) if possible else None
    exponent = middle = None
    if len(sloped := np.flatnonzero(np.isfinite(curve.exponent))):
        point = sloped[len(sloped) // 2]
        exponent = Estimate(float(curve.exponent[point]), float(curve.exponent_stderr[point]), "")
        middle = float(curve.log_rank[point])
    return {
        "m": curve.m,
        "samples": len(curve.log_rank),
        "kernel": result.kernel_method,
        "method": curve.method,
        "warning": " ".join(filter(None, [curve.warning, labels.log_rank.warning])) or None,
        **{f"log_rank_{share}": _log_rank_holding(curve, share) for share in (5, 50, 95)},
        **measured("exponent", exponent, "too few draws differ in probability"),
        "exponent_log_rank": middle,
        **measured("labels_log_rank", labels.log_rank),
        **measured("labels_log_probability", log_probability, labels.log_rank.warning),
        "labels_mass_above": labels.mass_above,
    }


def ranks_findings(result: KernelRanks | str) -> list[Finding]:
    if isinstance(result, str):
        return []
    curve, labels = result.curve, result.labels
    median, last = _log_rank_holding(curve, 50), f"2^{curve.m}"
    detail = (
        f"On {curve.m} inputs there are {last} labellings. At infinite width, the likeliest "
        f"{power(median)} hold half of the probability, and the likeliest "
        f"{power(_log_rank_holding(curve, 95))} hold 95%."
    )
    if median > _FLAT * curve.m * math.log(2):
        detail += " So this prior is almost as flat as coin flips."
    rank, warning = labels.log_rank, labels.log_rank.warning
    if not math.isfinite(labels.log_probability):
        title = "The kernel cannot give the true labels without noise"
    else:
        place = f"{'at most' if rank.stderr is None else 'about'} {power(rank.value)}"
        title = f"The true labels rank {place} of {last} labellings"
        detail += f" The true labels have probability {power(labels.log_probability)}."
    advice = (
        "A lower rank means that the prior favours these labels more: coin flips rank near "
        f"2^{curve.m - 1}. The measured error and the bound rest on more rows."
    )
    return [Finding("neutral", title, " ".join(filter(None, [detail, warning])), advice)]


def _log_rank_holding(curve: RankCurve, percent: int) -> float:
    """The draws are in order of probability, so their quantiles are those of the prior's mass."""
    return float(curve.log_rank[len(curve.log_rank) * percent // 100])
