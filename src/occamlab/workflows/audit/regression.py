"""A regression's evidence, in place of the sections that need classes."""

from occamlab.report.section import Block, Section, Table
from occamlab.workflows.bounding import bound_rows, evidence_facts, evidence_summary
from occamlab.workflows.problem import Problem


def section(problem: Problem) -> Section:
    train, m = problem.split.train, bound_rows(problem)
    evidence = problem.kernel.regression_evidence(train.x[:m], train.y[:m])
    body: list[Block] = [
        f"The log evidence of {m:,} training rows is {evidence.log_evidence.value:,.0f}"
        f"{', and did not settle' * (not evidence.stable)}. It says how well the architecture "
        "suits the targets, and means something only beside another model's on the same rows: "
        "occamlab compare ranks them.",
        Table(evidence_facts(evidence, m), title="How it was computed"),
    ]
    summary = {"evidence": {"m": m, **evidence_summary(evidence)}}
    return Section("Evidence from before training", summary, body=body)
