"""The audit: from a model and data to a report."""

import os
from dataclasses import replace
from typing import Any

from occamlab.models import Gaussian
from occamlab.models.running.devices import CPU, Device, checked_device
from occamlab.report.reports import Report
from occamlab.report.result_files import AUDIT
from occamlab.report.section import Section
from occamlab.workflows import inputs
from occamlab.workflows.audit import bound, complexity, features, phase, ranks, training, zipf
from occamlab.workflows.effort import Effort, checked_effort
from occamlab.workflows.problem import Problem
from occamlab.workflows.restoring import open_checkpoint
from occamlab.workflows.saved_model import Standardization
from occamlab.workflows.splits import classifier_data
from occamlab.workflows.summaries import python_call, run_summary

# In the order of the page and of the summary's findings.
SECTIONS = [
    bound.section,
    training.section,
    features.section,
    phase.section,
    zipf.section,
    ranks.section,
    complexity.section,
    inputs.section,
]


def audit(
    model: Any,
    data: Any,
    *,
    test: Any = None,
    init: Gaussian | None = None,
    effort: Effort | str = "standard",
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    device: Device = "cpu",
) -> Report:
    """Measure which functions the model favours on this data, bound its test error, and train it.

    The weights are drawn afresh, so the audit describes the architecture and its initialisation,
    not the weights that the model holds. The model and the global random state are left as they
    were. On one machine, one seed gives one report.

    Args:
        model: An `nn.Module`, a function that builds one, or a name such as "mlp:depth=2".
            None is the data's default model.
        data: A `Dataset`, an `(x, y)` pair, or anything else that `data.load` takes.
        test: Held-out data. By default, the official test set or a random fifth.
        init: A `Gaussian`, or None for the model's own initialisation.
        effort: "quick", "standard" or "thorough": how many rows, draws and steps are used.
        seed: Fixes the split, the subsets of inputs, every draw and the training runs.
        checkpoint: A file of the model's trained weights. The section on features then describes
            those, in place of the audit's own short run.
        device: Where networks are run and trained, such as "cuda".
    """
    options: dict[str, Any] = {"test": test, "init": init, "checkpoint": checkpoint, "seed": seed}
    options["effort"] = effort
    options["device"] = None if checked_device(device) == CPU else str(device)
    command = python_call("audit", {"model": model, "data": data}, **options)
    return audit_report(audit_problem(model, data, **options), command)


def audit_problem(
    model: Any,
    data: Any,
    *,
    test: Any,
    seed: int,
    device: Device,
    effort: Effort | str,
    init: Gaussian | None = None,
    checkpoint: Any = None,
    standardize: Standardization | None = None,
) -> Problem:
    effort, data, saved = checked_effort(effort), classifier_data(model, data), None
    if checkpoint is not None:  # first, so that a file which does not fit costs no wait
        saved = open_checkpoint(
            model, data, checkpoint, test, standardize=standardize, seed=seed, device=device
        )
    split = data.split(seed, test=test)
    problem = Problem.prepare(model, split, init=init, seed=seed, device=device, effort=effort)
    return replace(problem, saved=saved)


def audit_report(problem: Problem, command: str) -> Report:
    """`command` is what the report gives for repeating it."""
    sections = [_opening(problem), *(measure(problem) for measure in SECTIONS)]
    run = run_summary(problem.seed, problem.device, command=command, effort=problem.effort.name)
    return Report(AUDIT, inputs.title(problem), sections, run)


def _opening(problem: Problem) -> Section:
    data = inputs.data_summary(problem.split)
    unit = "tokens" if data["kind"] == "tokens" else "features"
    drawn = (
        "The body keeps its trained weights, and only the last layer is drawn afresh."
        if data["kind"] == "features"
        else "The weights are drawn afresh: this describes the architecture and its "
        "initialisation, not a saved model."
    )
    saved = " Only what it says of features is about the checkpoint." * bool(problem.saved)
    sizes = f"{data['rows']:,} rows, {data['features']:,} {unit}, {data['classes']:,} classes."
    return Section("", body=[f"{sizes} {drawn}{saved} ± is one standard error."])
