"""A regression's evidence, in place of the sections that need classes."""

from occamlab._core.errors import InputError
from occamlab.report.section import Block, Finding, Section, Summary, Table
from occamlab.workflows.bounding import bound_rows, evidence_facts, evidence_summary
from occamlab.workflows.problem import Problem
from occamlab.workflows.summaries import measured

_TITLE = "Evidence"
_LEFT_OUT = "The bound, Zipf's law, ranks and complexity need classes, so they are left out."


def section(problem: Problem) -> Section:
    train, m = problem.split.train, bound_rows(problem)
    summary: Summary = {}
    for key in ("bound", "prior", "ranks", "complexity"):
        summary |= {key: None, f"{key}_reason": "it needs classes, and this is a regression"}
    try:
        evidence = problem.kernel.regression_evidence(train.x[:m], train.y[:m])
    except InputError as error:
        summary["evidence"] = {"m": m, **measured("log_evidence", None, str(error))}
        finding = Finding(
            "evidence-not-measured",
            "neutral",
            "The evidence was not measured",
            f"On the first {m:,} training rows: {error} {_LEFT_OUT}",
            "Go by the measured error.",
        )
        return Section(_TITLE, summary, [finding], [str(error)])
    summary["evidence"] = {"m": m, **evidence_summary(evidence)}
    found = evidence.log_evidence
    sentences = [
        f"That is ln of the density of {m:,} training rows' targets, under the Gaussian process "
        "that the untrained network becomes at infinite width.",
        found.warning,
        _LEFT_OUT,
    ]
    finding = Finding(
        "evidence" if evidence.stable else "evidence-unsettled",
        "neutral" if evidence.stable else "warning",
        f"The log evidence is {found.value:,.0f}" + ", and did not settle" * (not evidence.stable),
        " ".join(filter(None, sentences)),
        "Higher is better, among models on the same rows. To rank some, use occamlab compare.",
    )
    body: list[Block] = [
        "The evidence says how well the architecture suits the targets, before any training. It "
        "depends on their unit and on the number of rows, so it means something only beside "
        "another model's.",
        Table(evidence_facts(evidence, m)),
    ]
    return Section(_TITLE, summary, [finding], body)
