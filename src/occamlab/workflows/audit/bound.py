"""The PAC-Bayes bound on the test error, with all classes."""

from dataclasses import replace

from occamlab._core.estimate import Estimate, percent
from occamlab.report.section import Block, Finding, Section, Table
from occamlab.workflows.bounding import DELTA, Bound, audit_bound, evidence_facts
from occamlab.workflows.margins import clearly_above
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import forecast_trial

_NODES = (
    "Nodes of one graph are not: they share neighbours, the model sees the test nodes' features, "
    "and a given split may be balanced by class."
)


def section(problem: Problem) -> Section:
    bound, train = audit_bound(problem), problem.split.train
    finding, caveat = bound_finding(bound, forecast_trial(problem).test_error), ""
    if train.kind == "graph" or train.group or train.time:
        why_not = _NODES if train.kind == "graph" else "Rows in groups or in time are not."
        caveat = f"It assumes independent rows. {why_not} So it is only a score for ranking models."
        if finding and finding.tone == "good":
            title = f"Were rows independent, the bound would be about {bound.error.value:.0%}"
            finding = replace(finding, tone="neutral", title=title)
    body: list[Block] = [] if finding else [f"{_figures(bound)} So it says little here."]
    body += [caveat] * bool(caveat)
    summary = {"bound": {"m": bound.m, "delta": DELTA, **bound.summary}}
    findings = [finding] if finding else []
    return Section("A bound from before training", summary, findings, [*body, _table(bound)])


def bound_finding(bound: Bound, trained: Estimate | None) -> Finding | None:
    """None unless the bound is clearly under the error of always giving one answer."""
    if not clearly_above(bound.majority, bound.error):
        return None
    about, detail = f"about {bound.error.value:.0%}", _figures(bound)
    if not bound.settled:
        step = "Treat it as a rough figure, and do not quote it or rank models by it."
        title = f"The bound of {about} did not settle"
        return Finding("bound-unsettled", "neutral", title, f"{detail} {bound.error.warning}", step)
    if trained and clearly_above(trained, bound.error):
        step = f"Go by the measured error on held-out rows, {percent(trained)}."
        title = f"The bound of {about} does not cover the trained network"
        return Finding("bound-exceeded", "neutral", title, detail, step)
    step = "It is often several times the real error. Use it to rank models, with occamlab compare."
    title = f"From the untrained network, the test error is bounded by {about}"
    return Finding("bound", "good", title, detail, step)


def _figures(bound: Bound) -> str:
    return (
        f"From {bound.m:,} rows, the approximate PAC-Bayes bound on the test error is "
        f"{percent(bound.error)}, against {percent(bound.majority)} for always giving the "
        "commonest class."
    )


def _table(bound: Bound) -> Table:
    conflicts = bound.evidence.conflicts
    noise = f"Included, since {conflicts:,} labels differ from those of equal inputs"
    facts = [
        (
            "What it bounds",
            "A Bayesian learner with the untrained network's prior. With a Gaussian process for "
            "that prior, and a finite network trained by gradients, it is approximate",
        ),
        ("Formula", f"1 - exp(-(-ln P + ln(2m/δ)) / (m - 1)), with δ = {DELTA}"),
        ("Noise term", noise if conflicts else None),
        *evidence_facts(bound.evidence, bound.m),
    ]
    return Table(facts, title="How it was computed")
