"""A model that returns probabilities, where the usual losses expect logits."""

from dataclasses import replace
from functools import partial

import torch

from occamlab.models.reading.edits import without_squash
from occamlab.models.reading.events import follow
from occamlab.report.section import Finding
from occamlab.workflows.audit.checks import Check, Outcome
from occamlab.workflows.audit.model_checks.probes import draws, named, sample
from occamlab.workflows.audit.model_checks.remedies import try_edit, with_gain
from occamlab.workflows.margins import clearly_above
from occamlab.workflows.problem import Problem


def run(problem: Problem) -> Outcome:
    network, train, x = problem.full_network, problem.split.train, sample(problem)
    with torch.no_grad():
        seen = follow(next(draws(problem, 1)), x)
    scores = seen.scores.reshape(len(x), -1).double()
    sums_to_one = network.outputs > 1 and bool((scores.sum(1) - 1).abs().max() < 1e-2)
    squashes = [e for e in seen.events if e.name.endswith(("softmax", "sigmoid", "expit", "exp"))]
    is_squashed = network.runner.squash or problem.network.runner.squash or sums_to_one
    if not (squashes and is_squashed and scores.min() >= 0 and scores.max() <= 1):
        return Outcome()
    if train.targets and train.y.min() >= 0 and train.y.max() <= 1:
        return Outcome()

    kind, last = "softmax" if sums_to_one else "sigmoid", squashes[-1]
    weighted = [event.layer for event in seen.events if event.weighted]
    layer = last.layer if last.in_leaf or not weighted else weighted[-1]
    where = f"{'in' if layer == last.layer else 'after'} {named([layer])}"
    tried, loss = None, "CrossEntropyLoss" if network.outputs > 1 else "BCEWithLogitsLoss"
    if train.targets or problem.trainer:
        plain = replace(network, runner=replace(network.runner, squash=0))
        tried = try_edit(problem, partial(without_squash, outputs=network.outputs), plain)
    if train.targets:
        detail = "Its outputs lie between 0 and 1, and some targets do not."
    elif problem.trainer:
        if tried is None or (tried.before and clearly_above(tried.after, tried.before)):
            return Outcome()  # the trainer needs probabilities
        detail = (
            f"The trainer {problem.trainer.name} does no worse on logits, so it needs no {kind}."
        )
    else:
        detail = (
            f"{loss} would apply it a second time, which slows learning and spoils the "
            f"probabilities. This matters only for your own training loop."
        )
    # One sigmoid with BCELoss is a sound and common pair, and only a trainer can show the loss.
    is_usual = network.outputs == 1 and not train.targets and not (tried and tried.gain)
    finding = Finding(
        "final-softmax",
        "neutral" if is_usual else "warning",
        f"The model ends in a {kind}, {where}",
        detail,
        f"Remove the {kind} {where}" + ("." if train.targets else f" if your loss is {loss}."),
    )
    return Outcome([with_gain(finding, tried)], {"layers": [layer]})


CHECK = Check("final-softmax", "final softmax", run)
