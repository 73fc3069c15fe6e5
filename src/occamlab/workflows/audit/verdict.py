"""What holds the model back: the data, the labels, the architecture or the training."""

from collections.abc import Sequence
from typing import Any

from occamlab.report.section import Finding, Section, Table
from occamlab.workflows.audit import labels
from occamlab.workflows.audit.data_checks import section as data_checks
from occamlab.workflows.audit.model_checks import section as model_checks
from occamlab.workflows.audit.rivals import Rival, rivals
from occamlab.workflows.forecasting.forecast import baselines, curve, forecast
from occamlab.workflows.kernel_fit import kernel_fit
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.trial import forecast_trial

_UNTRUE = "The data makes these figures untrustworthy"
_BROKEN = "A fault in the model holds it back"
# A fault explains the gaps, so it is the verdict. The first that is found counts.
_FAULTS = {
    "target-leak": ("data", _UNTRUE),
    "batch-mixing": ("architecture", _BROKEN),
    "test-overlap": ("data", _UNTRUE),
    "test-shift": ("data", "The test rows differ from the training rows"),
    "no-gradient": ("architecture", _BROKEN),
    "input-scale": ("data", "The scale of the inputs holds it back"),
    "bottleneck": ("architecture", _BROKEN),
    "chaotic-init": ("architecture", "Its initialisation holds it back"),
    "dead-units": ("architecture", _BROKEN),
}
_SOLVED = 0.01  # of a constant answer's error


def section(problem: Problem) -> Section:
    checks = (kept(part.section)(problem) for part in (data_checks, model_checks, labels))
    warnings = {f.key: f for part in checks for f in part.findings if f.tone == "warning"}
    fault = next((warnings[key] for key in _FAULTS if key in warnings), None)
    better = [] if fault or not forecast(problem) else rivals(problem)
    if fault:
        cause, title = _FAULTS[fault.key]
        key = "verdict-data" if cause == "data" else "verdict-architecture"
        finding = Finding(key, "neutral", title, f"{fault.title.rstrip('.')}.", fault.next_step)
    else:
        finding = _from_gaps(problem, better, warnings.get("label-noise"))
    errors = _errors(problem)
    summary: dict[str, Any] = {"cause": finding.key.removeprefix("verdict-"), "errors": errors}
    summary["better"] = [{"name": rival.name, "error": rival.error} for rival in better]
    named = {_LABELS[key]: error for key, error in errors.items() if error is not None}
    named |= {
        r.name[0].upper() + r.name[1:]: r.error for r in better if r.error not in named.values()
    }
    rows = [
        (name, problem.task.show(named[name])) for name in sorted(named, key=lambda n: -named[n])
    ]
    table = Table(rows, ["Predictor", "Error"])
    return Section("What holds it back?", {"verdict": summary}, [finding], [table])


_LABELS = {
    "constant": "A constant answer",
    "linear": "A linear model",
    "kernel": "The same layers at infinite width",
    "trained": "This model, trained",
    "ten_times_the_rows": "This model, on ten times the rows",
    "floor": "The best possible, roughly",
}


def _errors(problem: Problem) -> dict[str, float | None]:
    (constant, linear), fit, found = baselines(problem), kernel_fit(problem), curve(problem)
    more = found.at(10 * found.rows) if found and not found.doubt else None
    kernel = None if isinstance(fit, str) else fit.error
    errors = constant, linear.error if linear else None, kernel, forecast(problem), more
    pairs = zip(_LABELS, (*errors, labels.noise_floor(problem)), strict=True)
    return {key: error.value if error else None for key, error in pairs}


def _from_gaps(problem: Problem, better: Sequence[Rival], noise: Finding | None) -> Finding:
    expected, found, show = forecast(problem), curve(problem), problem.task.show
    if expected is None or found is None:
        step = "Mend that, or audit with more effort, to get a forecast."
        return Finding(
            "verdict-unknown",
            "neutral",
            "It could not be trained",
            forecast_trial(problem).reason or "",
            step,
        )
    now, gain = show(expected.value), expected.value - better[0].error if better else 0
    unit = expected.value if problem.split.train.targets else 1.0  # makes a gain a share of rows
    if noise and labels.flagged_share(problem) * unit > gain:
        return Finding(
            "verdict-labels",
            "neutral",
            "Wrong labels hold it back",
            f"{noise.title}.",
            noise.next_step,
        )
    if better:
        best = better[0]
        detail = f"Its error is {now}, against {show(best.error)} for {best.name}."
        key = "verdict-training" if best.cause == "training" else "verdict-architecture"
        return Finding(key, "neutral", f"The {best.cause} holds it back", detail, best.step)
    if expected.value <= _SOLVED * baselines(problem)[0].value:
        detail = f"Its error is {now}, and no check found a fault."
        return Finding(
            "verdict-none", "good", "Little holds it back", detail, "Train it, and use it."
        )
    alike = "No other model or training that was tried did clearly better"
    if found.state == "falling":
        twice, ten = (show(found.at(factor * found.rows).value) for factor in (2, 10))
        detail = f"{alike}, but ten times the rows should take the error from {now} to about {ten}."
        step = f"Collect more rows: twice as many should give about {twice}."
        return Finding("verdict-data", "neutral", "The amount of data holds it back", detail, step)
    if found.state == "flat":
        detail = f"{alike} than {now}, and more rows would help little."
        step = "Add inputs that tell more about the label, or check how the labels were made."
        return Finding(
            "verdict-labels",
            "neutral",
            "The labels are only partly predictable from these inputs",
            detail,
            step,
        )
    step = "Audit again with more rows, or with inputs that tell more about the label."
    title = "The data has too few rows, or too little signal"
    return Finding("verdict-data", "neutral", title, f"{found.doubt} {alike}.", step)
