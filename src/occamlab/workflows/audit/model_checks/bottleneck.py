"""A place where each row is squeezed into fewer numbers than the task needs."""

import math
from functools import partial
from itertools import groupby

import torch
from torch import nn

from occamlab._core.messages import counted
from occamlab.models.reading.edits import widen
from occamlab.models.reading.events import Event, follow, is_only_path
from occamlab.report.section import Finding
from occamlab.workflows.audit.checks import Check, Outcome
from occamlab.workflows.audit.model_checks.probes import draws, named, sample
from occamlab.workflows.audit.model_checks.remedies import try_edit, with_gain
from occamlab.workflows.problem import Problem

_WIDE = 32


def run(problem: Problem) -> Outcome:
    x, module = sample(problem), next(draws(problem, 1))
    if not (stretch := _narrow_stretch(x, module, _widest_suspect(problem))):
        return Outcome()
    width = min(event.given.numel() // len(x) for event in stretch[1:])
    layers = [event.layer for event in stretch]
    narrow = [event.layer for event in stretch[:-1] if "norm" not in event.name] or layers[:1]
    factor = math.ceil(max(_WIDE, problem.task.outputs) / width)
    tried = try_edit(problem, partial(widen, layers=layers, factor=factor))
    where = named(narrow)
    if tried is None:
        return Outcome(skipped=f"A wider {where} could not be trained, to compare with.")
    if not tried.gain:
        return Outcome()
    finding = Finding(
        "bottleneck",
        "warning",
        f"A width of {width} at {where} is too narrow for the task",
        f"All that the later layers learn of a row passes through {counted(width, 'number')}.",
        f"Widen {where} from {width} to {factor * width} units.",
    )
    return Outcome([with_gain(finding, tried)], {"layers": narrow, "width": width})


def _widest_suspect(problem: Problem) -> int:
    outputs = problem.task.outputs
    if problem.split.train.targets:
        return max(1, outputs - 1)
    return max(1, min(outputs - 2, math.ceil(math.log2(outputs))))


def _narrow_stretch(x: torch.Tensor, module: nn.Module, limit: int) -> list[Event]:
    """A call of each layer, from the one that narrows to the last that has a narrow input."""
    with torch.no_grad():
        events = [event for event in follow(module, x).events if event.weighted]
    firsts = [next(calls) for _, calls in groupby(events, lambda event: event.layer)]
    is_narrow = [len(x) <= event.given.numel() <= limit * len(x) for event in firsts]
    for narrow, numbers in groupby(range(1, len(firsts)), is_narrow.__getitem__):
        stretch = list(numbers)
        if narrow and is_only_path(module, firsts[stretch[-1]].layer, x):
            return firsts[stretch[0] - 1 : stretch[-1] + 1]
    return []


CHECK = Check("bottleneck", "bottlenecks", run)
