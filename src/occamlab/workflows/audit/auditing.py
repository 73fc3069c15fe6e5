"""The audit: from a model and data to a report."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from occamlab.models import Gaussian
from occamlab.models.running.devices import CPU, Device, checked_device
from occamlab.report.reports import Report
from occamlab.report.result_files import AUDIT
from occamlab.report.section import Section
from occamlab.workflows import inputs
from occamlab.workflows.audit import (
    bound,
    complexity,
    features,
    phase,
    ranks,
    regression,
    training,
    zipf,
)
from occamlab.workflows.effort import Effort, checked_effort
from occamlab.workflows.problem import Problem
from occamlab.workflows.restoring import open_checkpoint
from occamlab.workflows.saved_model import Standardization
from occamlab.workflows.splits import sampled_split
from occamlab.workflows.summaries import python_call, run_summary
from occamlab.workflows.trainer import UserTrainer

# In the order of the page and of the summary's findings.
SECTIONS = [
    training.section,
    bound.section,
    regression.section,
    features.section,
    phase.section,
    zipf.section,
    ranks.section,
    complexity.section,
    inputs.section,
]
_ONLY_FOR = {part.section: "classification" for part in (bound, zipf, ranks, complexity)}
_ONLY_FOR[regression.section] = "regression"
_SAMPLED_ROWS = 5  # of a source that is read row by row, for each of the bound's rows


def audit(
    model: Any,
    data: Any,
    *,
    test: Any = None,
    init: Gaussian | None = None,
    effort: Effort | str = "standard",
    seed: int = 0,
    trainer: Callable[..., Any] | str | None = None,
    group: Any = None,
    time: Any = None,
    image_size: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: Device = "cpu",
) -> Report:
    """Train the model, bound its test error, and measure which functions it favours on this data.

    The weights are drawn afresh, so the audit describes the architecture and its initialisation,
    not the weights that the model holds. The model and the global random state are left as they
    were. On one machine, one seed gives one report.

    Args:
        model: An `nn.Module`, a function that builds one, or a name such as "mlp:depth=2".
            None is the data's default model.
        data: A `Dataset`, an `(x, y)` pair, or anything else that `data.load` takes; or a
            torch Dataset, a DataLoader or a folder of images, of which a sample is read.
        test: Held-out data. By default, the official test set or a random fifth.
        init: A `Gaussian`, or None for the model's own initialisation.
        effort: "quick", "standard" or "thorough": how many rows, draws and steps are used.
        seed: Fixes the split, the subsets of inputs, every draw and the training runs.
        trainer: Your own training code, which then makes every trained figure.
            `trainer(module, x, y)` gets a freshly drawn module and tensors of the training rows,
            and trains it in place or returns the trained one.
        group: A column, or a value for each row. One group's rows stay on one side of the split.
        time: A column, or a value for each row. The latest rows are the test set.
        image_size: The side to which a folder's images are resized.
        checkpoint: A file of the model's trained weights. The section on features then describes
            those, in place of the audit's own short run.
        device: Where networks are run and trained, such as "cuda".
    """
    options: dict[str, Any] = {"test": test, "init": init, "checkpoint": checkpoint, "seed": seed}
    options |= {"effort": effort, "trainer": trainer, "group": group, "time": time}
    options["image_size"] = image_size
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
    trainer: Any = None,
    group: Any = None,
    time: Any = None,
    image_size: int | None = None,
    checkpoint: Any = None,
    standardize: Standardization | None = None,
) -> Problem:
    effort, saved = checked_effort(effort), None
    trainer = None if trainer is None else UserTrainer.of(trainer)  # a bad one costs no wait
    reading: dict[str, Any] = {"group": group, "time": time, "image_size": image_size}
    most_rows = _SAMPLED_ROWS * effort.bound_rows
    split = sampled_split(model, data, test, seed, most_rows=most_rows, **reading)
    if checkpoint is not None:
        options = {"standardize": standardize, "seed": seed, "device": device, **reading}
        saved = open_checkpoint(model, data, checkpoint, test, **options)
        model = saved.reading.model.name if model is None else model  # which its folder may name
    problem = Problem.prepare(model, split, init=init, seed=seed, device=device, effort=effort)
    return replace(problem, saved=saved, trainer=trainer)


def audit_report(problem: Problem, command: str) -> Report:
    """`command` is what the report gives for repeating it."""
    task = problem.task.name
    chosen = [measure for measure in SECTIONS if _ONLY_FOR.get(measure, task) == task]
    sections = [_opening(problem), *(measure(problem) for measure in chosen)]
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
    own = f" All training is by {problem.trainer.name}." if problem.trainer else ""
    labels = problem.split.train.labels_in_words
    sizes = f"{data['rows']:,} rows, {data['features']:,} {unit}, {labels}."
    return Section("", body=[f"{sizes} {drawn}{own}{saved} ± is one standard error."])
