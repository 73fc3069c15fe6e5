"""The PAC-Bayes bound on the test error, with all classes."""

from dataclasses import replace

from occamlab._core.estimate import Estimate, percent
from occamlab.report.section import Block, Finding, Section, Table
from occamlab.workflows.bounding import DELTA, Bound, audit_bound, evidence_facts
from occamlab.workflows.margins import clearly_above
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import full_trial

_ASSUMPTION = "The bound assumes that training and test rows are independent draws from one source."
_NODES = (
    "Nodes of one graph are not: they share neighbours, the model sees the test nodes' features, "
    "and a given split may be balanced by class."
)


def section(problem: Problem) -> Section:
    bound = audit_bound(problem)
    finding = bound_finding(bound, full_trial(problem).test_error)
    summary = {"bound": {"m": bound.m, "delta": DELTA, **bound.summary}}
    if (train := problem.split.train).kind == "graph":
        finding = _were_independent(finding, "nodes", _NODES)
    elif train.group or train.time:
        finding = _were_independent(finding, "rows", "Rows that come in groups or in time are not.")
    return Section("A bound on the test error", summary, [finding], _body(bound))


def bound_finding(bound: Bound, trained: Estimate | None) -> Finding:
    error, majority = percent(bound.error), percent(bound.majority)
    detail = (
        f"Learning from m = {bound.m:,} rows, the approximate PAC-Bayes bound on the "
        f"test error is {error}. Always answering the majority class has error {majority}."
    )
    if bound.evidence.conflicts:
        detail += (
            f" Equal inputs have different labels ({bound.evidence.conflicts:,} would have to "
            "change), so the bound includes a noise term."
        )
    if not bound.settled:
        return Finding(
            "bound-unsettled",
            "warning",
            f"The bound of about {bound.error.value:.0%} did not settle",
            f"{detail} {bound.error.warning}",
            "Treat it as a rough figure, and do not quote it or rank models by it.",
        )
    if bound.error.warning:
        detail += f" {bound.error.warning}"
    if bound.informative and trained and clearly_above(trained, bound.error):
        return Finding(
            "bound-exceeded",
            "neutral",
            f"The bound of about {bound.error.value:.0%} does not cover the trained network",
            detail,
            f"Go by the measured error on held-out rows, {percent(trained)}.",
        )
    if bound.informative and clearly_above(bound.majority, bound.error):
        return Finding(
            "bound",
            "good",
            f"The test error is bounded by about {bound.error.value:.0%}, before any training",
            detail,
            "It is an upper bound, often several times the real error, and not a forecast. Use it "
            "to shortlist models on this data at the same m, and confirm with occamlab compare "
            "--train.",
        )
    worth = "barely informative" if bound.informative else "uninformative"
    return Finding(
        "bound-uninformative",
        "neutral",
        f"The bound of {bound.error.value:.0%} is {worth} here",
        detail,
        "This does not show that the model will fail: the bound is loose with few rows or noisy "
        f"labels. Go by the error on held-out rows{f', {percent(trained)}' if trained else ''}.",
    )


def _were_independent(finding: Finding, rows: str, why_not: str) -> Finding:
    worth = "So it is a score for ranking models, not a guarantee."
    finding = replace(finding, detail=f"{finding.detail} {_ASSUMPTION} {why_not} {worth}")
    if finding.tone != "good":
        return finding
    claim = (
        finding.title.removeprefix("The ").partition(", before")[0].replace(" is ", " would be ")
    )
    return replace(finding, tone="neutral", title=f"Were {rows} independent, {claim}")


def _body(bound: Bound) -> list[Block]:
    facts = [
        ("Bound", percent(bound.error)),
        ("Formula", f"1 - exp(-(-ln P + ln(2m/δ)) / (m - 1)), with δ = {DELTA}"),
        *evidence_facts(bound.evidence, bound.m),
    ]
    return [
        "The bound is a theorem about a Bayesian learner with exact evidence. For a finite network "
        "trained by gradients, with a Gaussian process for its prior and approximate evidence, it "
        "is an approximate upper bound: often several times the real error, and more use for "
        "ranking models than as a forecast. Above the majority class's error it is uninformative.",
        Table(facts),
    ]
