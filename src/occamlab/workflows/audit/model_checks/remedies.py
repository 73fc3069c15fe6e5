"""Whether a remedy helps: a short run with it and one without, on training rows alone."""

import math
from dataclasses import dataclass, replace

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.data.tasks import Task
from occamlab.models.reading.edits import Edit, edited
from occamlab.models.reading.model import SAMPLE_ROWS
from occamlab.models.reading.network import Network
from occamlab.models.running.failures import blamed_on_user
from occamlab.report.section import Finding
from occamlab.workflows.bounding import bound_rows
from occamlab.workflows.margins import margin
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.trial import Trial, validate

FEWEST_ROWS = 24
_ENOUGH_HELD_OUT = 200
_LEAST_SHARE, _LEAST_GAIN = 1 / 3, (0.02, 0.05)  # a gain matters from this share, within limits
_COIN = 0.5  # those limits are for this error of a constant answer, and scale for a regression's


@dataclass(frozen=True)
class Comparison:
    """Errors on `rows` held-out training rows. `before` is None where the model did not train.

    `gain` is 0 unless the remedy clearly helps. `trainer` names the user's.
    """

    rows: int
    before: Estimate | None
    after: Estimate
    gain: float
    task: Task
    trainer: str | None

    @property
    def figure(self) -> str:
        whose = f"the error after {self.trainer}" if self.trainer else "a short run's error"
        return f"{whose} on {self.rows:,} held-out training rows"

    def __str__(self) -> str:
        before = "a run that failed" if self.before is None else self.task.show(self.before)
        return f"{self.figure} is {self.task.show(self.after)}, against {before} as audited"


def compare(problem: Problem, remedied: Problem) -> Comparison | None:
    """None if the remedied model cannot be trained. A user's trainer's failure is raised."""
    after = _held_out(remedied, "Trying a remedy")
    if after.test_error is None:
        return None
    train, before = problem.split.train, _as_audited(problem)
    y = train.y[: _rows(problem)]
    constant = replace(problem.task.baseline(y, y), stderr=None)  # what a failed run is worth
    unit, old = constant.value / _COIN if train.targets else 1.0, before or constant
    helped = after.test_error.value < constant.value and helps(old, after.test_error, unit)
    gain = old.value - after.test_error.value if helped else 0.0
    trainer = problem.trainer.name if problem.trainer else None
    return Comparison(after.test_rows, before, after.test_error, gain, problem.task, trainer)


def try_edit(problem: Problem, edit: Edit, network: Network | None = None) -> Comparison | None:
    """None also if the edited model does not run. `network` is by default the problem's."""
    if len(problem.split.train) < FEWEST_ROWS:
        return None
    known = edited(network or problem.full_network, edit)
    try:
        with blamed_on_user("The remedy does not fit the model"):
            known.forward(known.draw(0), problem.split.train.x[:SAMPLE_ROWS])
        return compare(problem, replace(problem, reading=replace(problem.reading, known=known)))
    except InputError:
        return None


def with_gain(finding: Finding, tried: Comparison | None) -> Finding:
    """The finding, with the measured gain of its next step if there is a clear one."""
    if tried is None or not tried.gain:
        return finding
    return replace(finding, detail=f"{finding.detail} With the remedy, {tried}.", gain=tried.gain)


def least_gain(before: Estimate, unit: float = 1.0) -> float:
    return float(np.clip(_LEAST_SHARE * before.value, *np.multiply(_LEAST_GAIN, unit)))


def helps(before: Estimate, after: Estimate, unit: float = 1.0) -> bool:
    return before.value - after.value > max(least_gain(before, unit), margin(before, after))


@kept
def _as_audited(problem: Problem) -> Estimate | None:
    return _held_out(problem, "Training as audited").test_error


def _held_out(problem: Problem, label: str) -> Trial:
    m = _rows(problem)
    return validate(problem, m, folds=min(3, math.ceil(3 * _ENOUGH_HELD_OUT / m)), label=label)


def _rows(problem: Problem) -> int:
    return min(len(problem.split.train), bound_rows(problem) * 3 // 2)  # a run has two thirds
