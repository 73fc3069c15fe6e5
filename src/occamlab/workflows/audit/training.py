"""The errors that short training runs reach, against the bound and the baseline."""

from occamlab._core.estimate import percent
from occamlab.report.section import Block, Finding, Section, Table
from occamlab.workflows.audit.bound import error_name
from occamlab.workflows.bounding import Bound, audit_bound
from occamlab.workflows.margins import clearly_above
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import (
    BATCH_SIZE,
    LOSS,
    OPTIMIZER,
    RECIPE,
    Trial,
    binary_trial,
    full_trial,
)

_HEADINGS = ("Task", "Training rows", "Steps", "Training error", "Test error", "Test rows")


def section(problem: Problem) -> Section:
    binary, full, classes = binary_trial(problem), full_trial(problem), problem.task.outputs
    same = full is binary
    summary = {**RECIPE, **binary.summary, "full_task": {**full.summary, "same_run": same}}
    also = "" if same else _full_task(full, binary, classes)
    finding = training_finding(binary, audit_bound(problem), error_name(problem), also)
    runs = {"The bound's": binary} | ({} if same else {f"All {classes:,} classes": full})
    body: list[Block] = [
        "The first run has the bound's one output, two-class task, initialisation and rows. "
        + "That is also the full task. " * same
        + f"Runs use the {OPTIMIZER} optimiser and {LOSS}, in batches of {BATCH_SIZE}. They are "
        "short, and ± counts the choice of test rows but not of the seed.",
        Table([[name, *_cells(run)] for name, run in runs.items()], _HEADINGS),
    ]
    return Section("Training", {"training": summary}, [finding], body)


def training_finding(trial: Trial, bound: Bound, name: str, full: str = "") -> Finding:
    """`full` is a sentence on the run with all classes."""
    if (error := trial.test_error) is None:
        return Finding(
            "not-trained",
            "neutral",
            "The model was not trained",
            f"{trial.reason}{full}",
            "The bound and the prior need no training, but no measured error stands beside them.",
        )
    detail = (
        f"After {trial.steps:,} steps on the bound's {trial.m:,} rows, with the same one output "
        f"and initialisation, the two-class error on {trial.test_rows:,} test rows is "
        f"{percent(error)}{_underfitting(trial)}. That is "
        f"{'above' if error.value > bound.error.value else 'within'} the bound of "
        f"{percent(bound.error)}.{full}"
    )
    longer = "For a longer run, use occamlab train."
    if clearly_above(error, bound.error):
        cause = (
            "This run did not fit its training rows, as the bound's learner does. "
            if trial.underfitted
            else "Check that the test rows come from the same source as the training rows. "
        )
        return Finding(
            "error-above-bound",
            "warning",
            f"The measured {name} of {error.value:.1%} exceeds the bound",
            detail,
            f"{cause}The bound is for a Bayesian learner; gradient training can do worse. {longer}",
        )
    if not clearly_above(bound.majority, error):
        return Finding(
            "no-better-than-majority",
            "neutral",
            f"Its {name} of {error.value:.1%} does not clearly beat the majority class",
            detail,
            f"There may be too few rows or steps, or little in the inputs to learn from. {longer}",
        )
    return Finding(
        "trained-error",
        "neutral" if trial.underfitted else "good",
        f"Trained on the same rows, its {name} is {error.value:.1%}",
        detail,
        f"This is one short run, and its ± counts only the choice of test rows. {longer}",
    )


def _full_task(full: Trial, binary: Trial, classes: int) -> str:
    if full.test_error is None:
        repeated = full.reason == binary.reason
        return "" if repeated else f" The full task was not trained. {full.reason}"
    task = f"On all {classes:,} classes" if classes > 2 else "With more rows"
    return (
        f" {task}, {full.steps:,} steps on {full.m:,} rows give {percent(full.test_error)}"
        f"{_underfitting(full)}."
    )


def _underfitting(trial: Trial) -> str:
    return (
        f" (underfitted: the training error is {trial.train_error:.1%})"
        if trial.underfitted
        else ""
    )


def _cells(run: Trial) -> list[str]:
    if run.test_error is None:
        return [f"Not trained. {run.reason}"]
    fit = f"{run.train_error:.1%}" + " (underfitted)" * bool(run.underfitted)
    return [f"{run.m:,}", f"{run.steps:,}", fit, percent(run.test_error), f"{run.test_rows:,}"]
