"""Parameters that are meant to learn, but that no gradient reaches, now or after some steps."""

from collections.abc import Sequence
from functools import partial

from torch import nn

from occamlab.models.reading import edits
from occamlab.models.reading.gradients import Starved, starved_layers
from occamlab.models.reading.stand_ins import listed_layers
from occamlab.report.section import Finding
from occamlab.workflows.audit.checks import Check, Outcome
from occamlab.workflows.audit.model_checks.dead_units import dead_layers
from occamlab.workflows.audit.model_checks.probes import draws, named, sample
from occamlab.workflows.audit.model_checks.remedies import try_edit, with_gain
from occamlab.workflows.problem import Problem

_DRAWS = 6  # a narrow layer may be silent in one draw by chance
_STEPS = {"round", "floor", "ceil", "trunc", "sign", "sgn", "heaviside", "floordiv", "fix"}
_COMPARISONS = {"gt", "ge", "lt", "le", "eq", "ne"}


def run(problem: Problem) -> Outcome:
    x, layers = sample(problem), None
    for module in draws(problem, _DRAWS):
        if listed := listed_layers(module):
            cause = "They are in a plain list or dict, so model.parameters() leaves them out."
            remedy = "Keep the layers in an nn.ModuleList or nn.ModuleDict."
            return _found(problem, listed, cause, remedy, partial(edits.unfreeze, layers=listed))
        if all(row.frozen for row in problem.full_network.parameters):
            remedy = "Call requires_grad_(True) on the layers that should learn."
            return _found(
                problem, [""], "Every parameter is frozen.", remedy, nn.Module.requires_grad_
            )
        starved = starved_layers(module, x)
        layers = [name for name in starved.layers if layers is None or name in layers]
        if not layers:
            return Outcome()
    assert layers is not None
    if starved.connected and dead_layers(problem):
        return Outcome(skipped="Dead units stop the gradient, and are reported as such.")
    return _found(problem, layers, *_cause(layers, starved))


def _cause(layers: Sequence[str], starved: Starved) -> tuple[str, str, edits.Edit | None]:
    """In words, with the remedy, and the edit that applies it if there is one."""
    events = starved.events
    uses = [
        number
        for number, event in enumerate(events)
        if event.weighted and not {event.layer, *event.parameters}.isdisjoint(layers)
    ]
    if constant := [name for name in starved.constant if starved.connected]:
        remedy = f"Start {named(constant)} from random weights, as torch does by default."
        cause = "Weights that start all equal leave the gradient at zero, or alike for every unit."
        return cause, remedy, partial(edits.reset, layers=constant)
    if not uses:
        remedy = f"Use {named(layers)} in forward, or delete what is not needed."
        return "The forward pass does not use their parameters.", remedy, None
    last = named([events[uses[-1]].layer or layers[-1]])
    purpose = "or freeze the layers if that is meant"
    if not events[uses[-1]].grad_enabled:
        return f"torch.no_grad covers {last}.", f"Take {last} out of no_grad, {purpose}.", None
    for event in events[uses[-1] :]:
        step = "the comparison" if event.name in _COMPARISONS else f"`{event.name}`"
        cause = f"The gradient stops at {step}, after {last}."
        if event.cuts and event.name in ("detach", "data"):
            return cause, f"Remove .{event.name} after {last}, {purpose}.", edits.without_detach
        if event.name in _STEPS or (event.cuts and not starved.connected):
            return cause, f"Replace {step} after {last} with a differentiable step.", None
    cause = "Their results do not reach the output, or reach it with a slope of zero."
    return cause, f"Check that forward passes on the result of {last}.", None


def _found(
    problem: Problem, layers: Sequence[str], cause: str, remedy: str, edit: edits.Edit | None
) -> Outcome:
    title = f"No gradient trains {named(layers)}"
    finding = Finding("no-gradient", "warning", title, cause, remedy)
    return Outcome([with_gain(finding, edit and try_edit(problem, edit))], {"layers": list(layers)})


CHECK = Check("no-gradient", "gradients", run)
