"""Initial weights so large that the network amplifies small changes, and learns worse for it."""

from dataclasses import replace
from functools import partial

from occamlab.models.reading.edits import shrink
from occamlab.report.section import Finding
from occamlab.workflows.audit.checks import Check, Outcome
from occamlab.workflows.audit.model_checks.probes import named
from occamlab.workflows.audit.model_checks.remedies import try_edit, with_gain
from occamlab.workflows.audit.scale_search import (
    MILD_CHAOS,
    imbalance,
    large_weights,
    survey_phase,
)
from occamlab.workflows.margins import margin
from occamlab.workflows.problem import Problem

_DEEP_CHAOS = 5  # from this imbalance, a gain of one standard error is evidence enough


def run(problem: Problem) -> Outcome:
    if not (large := large_weights(problem)):
        return Outcome()
    result = survey_phase(problem)
    if result.signal and imbalance(result.signal) <= MILD_CHAOS:
        return Outcome()
    ordered = sorted(large, key=large.__getitem__, reverse=True)
    layers = list(dict.fromkeys(name.rpartition(".")[0] for name in ordered))
    detail = (
        f"The largest are {large[ordered[0]]:.3g} times 1/sqrt(fan-in), where 1 to 1.4 is usual."
    )
    if result.signal:
        detail += f" Each layer multiplies the squared gradient by {result.signal.chi.value:.3g}."
    finding = Finding(
        "chaotic-init",
        "warning",
        f"The initial weights are too large in {named(layers)}",
        detail,
        f"Draw the weights of {named(layers)} with a deviation of 1/sqrt(fan-in).",
    )
    if (check := result.check) and check.gain:
        finding = replace(finding, detail=f"{detail} {check}", next_step=check.advice)
        return Outcome([replace(finding, gain=check.gain)], {"layers": layers})
    tried = try_edit(problem, partial(shrink, scales=large))
    if tried and tried.before and result.signal and imbalance(result.signal) > _DEEP_CHAOS:
        fall = tried.before.value - tried.after.value
        if fall > margin(tried.before, tried.after) / 2:
            tried = replace(tried, gain=fall)
    if not (tried and tried.gain):
        return Outcome()
    return Outcome([with_gain(finding, tried)], {"layers": layers})


CHECK = Check("chaotic-init", "initial scale", run)
