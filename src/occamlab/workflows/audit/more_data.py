"""Whether more rows are worth collecting."""

from typing import Any

from occamlab.report.section import Finding, Section, Table
from occamlab.workflows.forecasting.curve import FACTORS, LearningCurve
from occamlab.workflows.forecasting.forecast import curve
from occamlab.workflows.problem import Problem

_TITLE = "Is more data worth it?"


def section(problem: Problem) -> Section:
    if (found := curve(problem)) is None:
        reason = "The model was not trained."
        summary: dict[str, Any] = {"learning_curve": None, "learning_curve_reason": reason}
        return Section(_TITLE, summary, body=[f"There is no learning curve. {reason}"])
    errors = {k * found.rows: found.at(k * found.rows) for k in FACTORS if not found.doubt}
    more = [{"rows": n, "error": e.value, "low": e.low, "high": e.high} for n, e in errors.items()]
    result = {"state": found.state, "reason": found.doubt, "rows": found.rows, "more_rows": more}
    finding, summary = _finding(found), {"learning_curve": result}
    if found.doubt:
        return Section(_TITLE, summary, [finding], [f"{finding.title}. {found.doubt}"])
    rows = [(f"{n:,} ({n // found.rows} times)", found.shown(e)) for n, e in errors.items()]
    table = Table(rows, ["Training rows", "Error, with its 90% interval"])
    return Section(_TITLE, summary, [finding], [table])


def _finding(found: LearningCurve) -> Finding:
    if found.doubt:
        return Finding(
            "curve-unknown",
            "neutral",
            "The learning curve cannot be extended",
            found.doubt,
            "Audit again with more rows before judging what still more would give.",
        )
    now, twice, five, ten = (found.at(k * found.rows) for k in (1, *FACTORS))
    show, shown = found.task.show, found.shown
    detail = (
        f"From {show(now.value)} on {found.rows:,} rows, expect {shown(twice)} on twice as many, "
        f"{shown(five)} on five times and {shown(ten)} on ten times."
    )
    if found.state == "flat":
        return Finding(
            "curve-flat",
            "neutral",
            f"More data would help little: ten times the rows give about {show(ten.value)}",
            detail,
            "Spend the effort on better inputs, cleaner labels or another model.",
        )
    return Finding(
        "more-data-helps",
        "neutral",
        f"More data would help: ten times the rows give about {show(ten.value)}",
        detail,
        f"Collect more rows: twice as many should cut the error to {show(twice.value)}.",
        gain=now.value - twice.value,
    )
