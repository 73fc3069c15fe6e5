"""What the audit says about the phase, and the only advice that it gives on the initial scale."""

import math

from occamlab.diagnostics import Propagation
from occamlab.models import Gaussian
from occamlab.report.formatting import percent
from occamlab.report.results import Finding, PhaseResult, ScaleCheck


def scale_flags(init: Gaussian) -> str:
    return f"--sigma-w {init.sigma_w:g} --sigma-b {init.sigma_b:g}"


def phase_finding(result: PhaseResult) -> Finding:
    signal, check = result.signal, result.check
    if signal is None:
        return Finding(
            "neutral",
            "No phase was measured",
            str(result.reason),
            "Nothing to change. The other findings do not depend on it.",
        )
    title, detail = f"The network starts in the {signal.phase} phase", _description(signal)
    if signal.phase == "critical":
        title = "The network starts near the critical line"
    if check is None:
        return Finding(
            "good" if signal.phase == "critical" else "neutral",
            title,
            f"{detail} {result.reason}",
            "The phase alone is no reason to change anything. Go by the measured error.",
        )
    detail += f" {_comparison(check)}"
    if not check.helps:
        return Finding(
            "neutral",
            f"{title}, but another scale did not clearly help",
            detail,
            "No change of scale is advised for these labels. The check is one short trial, and a "
            "small gain would not show in it.",
        )
    return Finding(
        "warning",
        f"{title}, and it learns better at another scale",
        detail,
        f"Audit and train with {scale_flags(check.init)} (in Python, "
        f"init=occamlab.{check.init!r}).",
    )


def scale_advice(result: PhaseResult) -> str:
    """A sentence for other findings, whose symptom the initial scale may cause."""
    if result.check and result.check.helps:
        return f"Use {scale_flags(result.check.init)}, which the phase check found to help."
    return "No better initial scale was found; if the bound is poor too, compare other models."


def _description(signal: Propagation) -> str:
    depth = len(signal.layers) - 1
    detail = (
        f"Over {depth:,} layer{'s' * (depth > 1)}, each multiplies the squared gradient by "
        f"chi = {signal.chi} on average"
    )
    first, last = signal.correlation[[0, -1]]
    if math.isnan(first + last):
        return f"{detail}."
    return f"{detail}, and the correlation between inputs goes from {first:.3f} to {last:.3f}."


def _comparison(check: ScaleCheck) -> str:
    figure = f"the bound from {check.rows:,} training rows"
    if check.method == "training":
        figure = f"a short run's error on {check.rows:,} held-out training rows"
    before = "a run that diverged" if check.before is None else percent(check.before)
    return (
        f"With {scale_flags(check.init)}, where chi = {check.signal.chi}, {figure} is "
        f"{percent(check.after)}, against {before} as audited. No test row was used."
    )
