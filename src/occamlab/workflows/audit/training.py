"""The trained model's error on the user's own task, beside a constant answer and a linear model."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from occamlab._core.estimate import Estimate
from occamlab.data.tasks import Regression, Task
from occamlab.report.formatting import first_few
from occamlab.report.section import Block, Finding, Names, Plot, Section, Table
from occamlab.report.style import BLUE, GRAY, INK, panels
from occamlab.workflows.baselines import LinearBaseline, linear_baseline
from occamlab.workflows.bounding import audit_bound
from occamlab.workflows.margins import clearly_above
from occamlab.workflows.problem import Problem
from occamlab.workflows.summaries import measured
from occamlab.workflows.trial import BATCH_SIZE, OPTIMIZER, Trial, full_trial, recipe

_TRAINED = "This model, trained"
_NO_LINEAR = "a linear model does not suit these inputs, or would cost too much"


def section(problem: Problem) -> Section:
    trial, task, (train, test) = full_trial(problem), problem.task, problem.split
    constant = task.baseline(train.y, test.y)
    linear = linear_baseline(problem.split, task, problem.seed)
    bound = None if train.targets else audit_bound(problem).error
    trainer = problem.trainer.name if problem.trainer else None
    by_target = _target_errors(problem, trial, linear)
    summary = {
        "training": {**recipe(problem), **trial.summary, "target_errors": by_target.get(_TRAINED)},
        "baseline": {
            **measured("mean_error" if train.targets else "majority_error", constant),
            **measured("linear_error", linear.error if linear else None, _NO_LINEAR),
            "linear_model": linear.name if linear else None,
        },
    }
    errors = {_TRAINED: trial.test_error} if trial.test_error else {}
    errors |= {linear.name.capitalize(): linear.error} if linear else {}
    errors[_constant_name(task).capitalize()] = constant
    bars = "; ".join(f"{name}, {task.show(error)}" for name, error in errors.items())
    body: list[Block] = [Plot(lambda: _bars(errors, task), f"Bars of error: {bars}")]
    if by_target:
        columns = zip(train.targets, *by_target.values(), strict=True)
        rows = [[Names([name]), *map(task.show, each)] for name, *each in columns]
        body.append(Table(rows, ["Target", *by_target]))
    finding = training_finding(trial, task, trainer, constant, linear, bound)
    if own := by_target.get(_TRAINED):
        named = [f"{name} {task.show(e)}" for name, e in zip(train.targets, own, strict=True)]
        detail = f"{finding.detail} The network's error by target: {first_few(named)}."
        finding = replace(finding, detail=detail)
    return Section("Test error", summary, [finding], [*body, *_run(trial, task, trainer)])


def training_finding(
    trial: Trial,
    task: Task,
    trainer: str | None,
    constant: Estimate,
    linear: LinearBaseline | None,
    bound: Estimate | None,
) -> Finding:
    rivals = f"Always answering {_constant_name(task)} has error {task.show(constant)}"
    rivals += f", and {linear.name} {task.show(linear.error)}." if linear else "."
    if (error := trial.test_error) is None:
        return Finding(
            "not-trained",
            "neutral",
            "The model was not trained",
            f"{trial.reason} {rivals}",
            "The other findings need no training, but no measured error stands beside them.",
        )
    how = f"Trained by {trainer}" if trainer else f"After {trial.steps:,} steps"
    misfit = f" (underfitted: the training error is {trial.train_error:.1%})"
    detail = (
        f"{how} on {trial.m:,} rows, the {_error_name(task)} on {trial.test_rows:,} test rows is "
        f"{task.show(error)}{misfit * bool(trial.underfitted)}. {rivals}"
    )
    shown = task.show(error.value)
    more = "" if trainer else " For a longer run, use occamlab train, or give your own trainer."
    if bound and clearly_above(error, bound):
        cause = (
            "This run did not fit its training rows, as the bound's learner does. "
            if trial.underfitted
            else "Check that the test rows come from the same source as the training rows. "
        )
        return Finding(
            "error-above-bound",
            "warning",
            f"The measured test error of {shown} exceeds the bound of {bound.value:.1%}",
            detail,
            f"{cause}The bound is for a Bayesian learner; gradient training can do worse.{more}",
        )
    if not clearly_above(constant, error):
        return Finding(
            "no-better-than-mean" if isinstance(task, Regression) else "no-better-than-majority",
            "neutral",
            f"Its test error of {shown} does not clearly beat {_constant_name(task)}",
            detail,
            f"There may be too few rows or steps, or little in the inputs to learn from.{more}",
        )
    beside = f", against {task.show(linear.error.value)} for {linear.name}" if linear else ""
    trails = bool(linear and error.value > linear.error.value)
    return Finding(
        "trained-error",
        "neutral" if trial.underfitted or trails else "good",
        f"Trained{' by your trainer' * bool(trainer)}, its test error is {shown}{beside}",
        detail,
        f"This is one run, and its ± counts only the choice of test rows.{more}",
    )


def _constant_name(task: Task) -> str:
    return "the mean" if isinstance(task, Regression) else "the majority class"


def _error_name(task: Task) -> str:
    if not isinstance(task, Regression):
        return "error"
    return "root mean square error" + f" over the {task.outputs:,} targets" * (task.outputs > 1)


def _target_errors(
    problem: Problem, trial: Trial, linear: LinearBaseline | None
) -> dict[str, list[float]]:
    """Several targets may each have a unit of their own."""
    train, test = problem.split
    if len(train.targets) < 2:
        return {}
    misses = {}
    if trial.task and trial.tested:
        misses[_TRAINED] = trial.task.predictions(trial.tested[0]) - trial.tested[1]
    if linear:
        misses[linear.name.capitalize()] = linear.scores - linear.targets
    misses["The mean"] = train.y.mean(0) - test.y
    return {name: np.sqrt((each**2).mean(0)).tolist() for name, each in misses.items()}


def _run(trial: Trial, task: Task, trainer: str | None) -> list[Block]:
    if trial.train_error is None:
        return [f"Not trained. {trial.reason}"]
    how = (
        f"Your trainer, {trainer}"
        if trainer
        else f"{trial.steps:,} steps of the {OPTIMIZER} optimiser, with the {task.loss_name()} "
        f"loss and batches of {BATCH_SIZE}"
    )
    fit = task.show(trial.train_error) + " (underfitted)" * bool(trial.underfitted)
    rows = f"{trial.m:,} for training, and {trial.test_rows:,} for testing"
    return [Table([("Trained by", how), ("Rows", rows), ("Training error", fit)])]


def _bars(errors: dict[str, Estimate], task: Task) -> Figure:
    values = [error.value for error in errors.values()]
    spreads = [error.stderr or 0.0 for error in errors.values()]
    colors = [BLUE if name == _TRAINED else GRAY for name in errors]
    with panels(1, height=0.7 + 0.42 * len(values)) as (figure, (axes,)):
        bars = axes.barh(list(errors), values, xerr=spreads, color=colors, height=0.62, ecolor=INK)
        axes.bar_label(bars, list(map(task.show, errors.values())), padding=6)
        axes.invert_yaxis()
        axes.set_xlim(0, 1.25 * max(np.add(values, spreads)) or 1)
        axes.set_xlabel(f"Test {_error_name(task)}")
        if not isinstance(task, Regression):
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(axis="y", length=0)
    return figure
