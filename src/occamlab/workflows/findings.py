"""The few plain statements that lead the report."""

from collections.abc import Sequence

from occamlab.report.formatting import percent
from occamlab.report.results import ComplexityResult, Finding, Verdict, ZipfAtSize
from occamlab.workflows.bounding import BoundResult

_UNUSUAL = 0.01  # the share of random labellings that may be as simple as "simple" labels


def bound_finding(bound: BoundResult) -> Finding:
    error, majority = percent(bound.error), percent(bound.majority)
    detail = (
        f"Learning from m = {bound.m:,} rows, the approximate PAC-Bayes bound on the two-class "
        f"test error is {error}. Always answering the majority class has error {majority}."
    )
    if bound.evidence.conflicts:
        detail += (
            f" Equal inputs have different labels ({bound.evidence.conflicts:,} would have to "
            "change), so the bound includes a noise term."
        )
    if not (bound.evidence.converged and bound.evidence.stable):
        return Finding(
            "warning",
            f"The bound of about {bound.error.value:.0%} did not settle",
            f"{detail} {bound.error.warning}",
            "Treat it as a rough figure, and do not quote it or rank models by it.",
        )
    if bound.error.warning:
        detail += f" {bound.error.warning}"
    if bound.informative:
        return Finding(
            "good",
            f"Test error is bounded by about {bound.error.value:.0%}, before any training",
            detail,
            "Use it to rank models on this data at the same m. It is an upper bound, often "
            "several times the real error, and not a forecast.",
        )
    return Finding(
        "neutral",
        f"The bound of {bound.error.value:.0%} is uninformative here",
        detail,
        "This does not show that the model will fail: the bound is loose with few rows or noisy "
        "labels. Go by the error on held-out rows.",
    )


def prior_finding(sizes: Sequence[ZipfAtSize], verdict: Verdict) -> Finding:
    fits = [f"{size.alpha} at m = {size.m}" for size in sizes if size.alpha is not None]
    large = sizes[-1]
    detail = (
        f"Probability falls with rank as 1/rank^alpha, with alpha = {' and '.join(fits)}. "
        if fits
        else ""
    ) + (
        f"{verdict.reason} At m = {large.m}, the two constant functions hold "
        f"{percent(large.constant_mass)} of the probability, and functions never drawn hold "
        f"{percent(large.unseen_mass)}."
    )
    if verdict.name == "zipfian":
        return Finding(
            "good",
            "The prior follows Zipf's law",
            detail,
            "Nothing to change. A Zipfian prior is necessary for learning well, not sufficient: "
            "the bound says whether it favours these labels.",
        )
    if verdict.name == "flatter":
        return Finding(
            "warning",
            "The prior is flatter than Zipf's law",
            detail,
            "A flat prior generalises poorly. Audit again with a smaller initial scale "
            "(--sigma-w), and keep it only if the bound falls.",
        )
    if verdict.name == "steeper":
        return Finding(
            "neutral",
            "The prior is steeper than Zipf's law",
            detail,
            "A few functions dominate. Many such networks train well, so act only if the bound "
            "is worse than another model's.",
        )
    return Finding(
        "neutral",
        "No verdict on Zipf's law",
        detail,
        "Do not quote one exponent for this model. The rank plots show what was counted; "
        "the bound does not depend on it.",
    )


def complexity_finding(result: ComplexityResult) -> Finding:
    prior, random = result.prior, result.random
    as_simple = random.probability[random.complexity <= result.true_labels + 1e-9].sum()
    share = f"{as_simple:.1%}" if as_simple >= 0.001 else "under 0.1%"
    detail = (
        f"On {result.m} inputs, the network's functions have a mean Lempel-Ziv complexity of "
        f"{prior.mean} bits, against {random.mean} for coin flips. The true labels have "
        f"{result.true_labels:.1f}, and {share} of coin-flip labellings are as simple."
    )
    spread = (random.probability @ (random.complexity - random.mean.value) ** 2) ** 0.5
    if prior.mean.value >= random.mean.value - spread:
        return Finding(
            "neutral",
            "The network's functions are about as complex as coin flips",
            detail,
            "It shows little preference for simple functions by this measure. If the bound is "
            "poor too, audit again with a smaller initial scale (--sigma-w) and compare.",
        )
    if as_simple <= _UNUSUAL:
        return Finding(
            "good",
            "The network favours simple functions, and the true labels are simple",
            detail,
            "Nothing to change. Complexity depends on the order of the inputs, so compare it "
            "only between audits of the same data and seed.",
        )
    return Finding(
        "neutral",
        "The network favours simple functions; these labels do not look simple",
        detail,
        f"{result.m} inputs may be too few to show the labels' structure. Go by the bound, which "
        "does not depend on an order of the inputs.",
    )
