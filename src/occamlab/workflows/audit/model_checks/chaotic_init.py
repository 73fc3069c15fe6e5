"""Initial weights so large that the network amplifies small changes, and learns worse for it."""

from dataclasses import replace
from functools import partial

from occamlab.diagnostics import Propagation
from occamlab.models.reading.edits import shrink, weight_scales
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

_DEEP_CHAOS, _DEEP_GROWTH = 2.5, 5  # of the imbalance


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
    if tried and tried.before and _is_deep(problem, result.signal):
        fall = tried.before.value - tried.after.value
        if fall > margin(tried.before, tried.after) / 2:
            tried = replace(tried, gain=fall)
    if not (tried and tried.gain):
        return Outcome()
    return Outcome([with_gain(finding, tried)], {"layers": layers})


def _is_deep(problem: Problem, signal: Propagation | None) -> bool:
    """Whether the fault is so plain that a gain of one standard error is evidence enough."""
    scales = weight_scales(problem.full_network.draw(problem.seed))
    if signal is None or 2 * len(large_weights(problem)) <= len(scales):
        return False
    return imbalance(signal) > (_DEEP_CHAOS if signal.phase == "chaotic" else _DEEP_GROWTH)


CHECK = Check("chaotic-init", "initial scale", run)
