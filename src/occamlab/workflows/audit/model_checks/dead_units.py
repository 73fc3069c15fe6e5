"""Layers most of whose units sit on a flat part of their activation, whatever the row."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from occamlab.models.reading.edits import reset
from occamlab.models.reading.events import follow
from occamlab.models.running.copying import private_copy
from occamlab.models.running.devices import CPU
from occamlab.report.section import Finding
from occamlab.workflows.audit.checks import Check, Outcome
from occamlab.workflows.audit.model_checks.probes import draws, named, sample
from occamlab.workflows.audit.model_checks.remedies import try_edit, with_gain
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.trial import full_trial

_FLAT, _NEARLY_ALL = 0.01, 0.9  # a dead unit's slope is under the one, on the other share of rows
# Weights that are symmetric about zero silence at most half of the ReLUs, on average.
_SUSPECT, _MOST, _STANDARD_ERRORS, _DRAWS = 0.55, 0.7, 4, 8
_MOST_AFTER_TRAINING = 0.9


@dataclass(frozen=True)
class DeadLayer:
    share: float
    units: int
    activation: str


def run(problem: Problem) -> Outcome:
    if dead := dead_layers(problem):
        remedy = (
            f"Start {named([*dead])} with small weights and a zero bias; check its input's scale."
        )
        tried, when = try_edit(problem, partial(reset, layers=[*dead])), "at the start"
    elif problem.trainer and (dead := _killed_by_training(problem)):
        remedy = "Lower the learning rate, or use an activation such as LeakyReLU."
        tried, when = None, f"after {problem.trainer.name}"
    else:
        return Outcome()
    name, first = next(iter(dead.items()))
    finding = Finding(
        "dead-units",
        "warning",
        f"Most units of {named([*dead])} are dead or saturated {when}",
        f"In {named([name])}, {first.share:.0%} of the {first.units:,} units sit where "
        f"{first.activation} is flat, on at least {_NEARLY_ALL:.0%} of the rows. They pass back "
        "almost no gradient.",
        remedy,
    )
    return Outcome([with_gain(finding, tried)], {"layers": [*dead], "share": first.share})


@kept
def dead_layers(problem: Problem) -> dict[str, DeadLayer]:
    """At the start, on average over some draws."""
    x, seen = sample(problem), defaultdict(list)
    for module in draws(problem, _DRAWS):
        for name, layer in (found := _measure(module, x)).items():
            seen[name].append(layer.share)
        shares = {name: float(np.mean(seen[name])) for name in found}
        if max(shares.values(), default=0) < _SUSPECT:
            return {}
    return {
        name: DeadLayer(shares[name], layer.units, layer.activation)
        for name, layer in found.items()
        if shares[name] >= max(_MOST, _by_chance(layer.units * len(seen[name])))
    }


def _by_chance(units: int) -> float:
    return (1 + _STANDARD_ERRORS / math.sqrt(units)) / 2


def _killed_by_training(problem: Problem) -> dict[str, DeadLayer]:
    """Only where the trained model is poor too: a good one may need few of its units."""
    trial, (train, test) = full_trial(problem), problem.split
    if not (trial.learned and trial.test_error):
        return {}
    if trial.test_error.value < problem.task.baseline(train.y, test.y).value / 2:
        return {}
    found = _measure(private_copy(trial.learned[1], CPU), sample(problem))
    return {
        name: layer
        for name, layer in found.items()
        if layer.share >= max(_MOST_AFTER_TRAINING, _by_chance(layer.units))
    }


def _measure(module: nn.Module, x: torch.Tensor) -> dict[str, DeadLayer]:
    """For each layer that feeds an activation, unless no weights come after that."""
    with torch.no_grad():
        events = follow(module, x, slopes=True).events
    last = max((n for n, event in enumerate(events) if event.weighted), default=0)
    found, source, axis = dict[str, DeadLayer](), None, -1
    for event in events[:last]:
        if event.slope is None or event.slope.ndim < 2:
            if event.weighted:
                source = event.layer
                axis = (
                    1 if event.name.startswith("conv") else -1 if event.name == "linear" else axis
                )
        elif source is not None and source not in found:
            slope, z = (each.movedim(axis, 0).flatten(1) for each in (event.slope, event.given))
            counted = z != 0  # padding and masks say nothing about a unit
            flat = ((slope.abs() < _FLAT) & counted).sum(1)
            dead = (flat > 0) & (flat >= _NEARLY_ALL * counted.sum(1))
            found[source] = DeadLayer(dead.float().mean().item(), len(dead), event.name)
    return found


CHECK = Check("dead-units", "dead units", run)
