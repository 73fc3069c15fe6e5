"""Short training runs: on the bound's own task, and on the task with all classes."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.data.copies import copy_groups
from occamlab.data.examples import Arrays, Examples
from occamlab.data.tasks import counted_rate
from occamlab.models.reading.network import Network
from occamlab.report.section import Summary
from occamlab.training.draws import fit_draw
from occamlab.training.settings import Settings, steps_for
from occamlab.workflows.bounding import bound_rows
from occamlab.workflows.problem import Problem, kept
from occamlab.workflows.summaries import measured

OPTIMIZER, LOSS, BATCH_SIZE = "modular", "cross-entropy", 64
RECIPE = {"optimizer": OPTIMIZER, "loss": LOSS, "batch_size": BATCH_SIZE}
_FITTED = 0.02  # a run with more training error than this is underfitted

# Work is in multiply-adds, or their worth, at the standard effort.
_FEWEST_STEPS, _STEPS_AN_EPOCH = 24, 10
_STEP_WORK, _TEST_WORK = 1.2e11, 2e10  # for each run
_MOST_WORK = 1e12  # for the fewest steps; past it the model is not trained
_ACTIVATION_COST, _WEIGHT_COST, _OPERATION_COST = 20, 100, 4e6
_FEWEST_TEST_ROWS, _MOST_TEST_ROWS = 500, 10_000


@dataclass(frozen=True)
class Trial:
    """One run on `m` training rows. Where the errors are None, `reason` says why.

    `learned` is the network that was drawn from, and the trained module.
    """

    m: int
    steps: int = 0
    test_rows: int = 0
    train_error: float | None = None
    test_error: Estimate | None = None
    reason: str | None = None
    learned: tuple[Network, nn.Module] | None = field(default=None, compare=False, repr=False)

    @property
    def underfitted(self) -> bool | None:
        return None if self.train_error is None else self.train_error > _FITTED

    @property
    def summary(self) -> Summary:
        return {
            "m": self.m,
            "steps": self.steps,
            "test_rows": self.test_rows,
            **measured("test_error", self.test_error, self.reason),
            "train_error": self.train_error,
            "underfitted": self.underfitted,
        }


@kept
def binary_trial(problem: Problem) -> Trial:
    """With the bound's one output, two-class labels and rows."""
    return trial_on(problem, bound_rows(problem))


@kept
def full_trial(problem: Problem) -> Trial:
    """On as many rows as its steps can reach. It is `binary_trial` where that is the same run."""
    try:
        network = problem.full_network
    except InputError as error:
        return Trial(0, reason=str(error))
    (train, test), m = problem.split, bound_rows(problem)
    rows = min(len(train), max(m, _affordable_steps(problem, network) * BATCH_SIZE))
    if network is problem.network and rows == m:
        return binary_trial(problem)
    return _trial(problem, network, train.subset(np.arange(rows)), test, "Training, all classes")


def trial_on(problem: Problem, m: int) -> Trial:
    """On the two-class labels of the first m training rows."""
    train, test = problem.binary
    first = train.subset(np.arange(m))
    return _trial(problem, problem.network, first, test, "Training, two classes")


def validate(problem: Problem, rows: Arrays, *, folds: int, label: str) -> Trial:
    """Hold out a third of these rows and train on the rest, for `folds` of the thirds."""
    runs, fold_of_row = [], np.unique(copy_groups(rows.x), return_inverse=True)[1] % 3
    for held in (fold_of_row == fold for fold in range(folds)):
        train, test = (rows.subset(np.flatnonzero(chosen)) for chosen in (~held, held))
        runs.append(_trial(problem, problem.network, train, test, label))
        if runs[-1].test_error is None:
            return runs[-1]
    total = sum(run.test_rows for run in runs)
    mistakes = sum(run.test_error.value * run.test_rows for run in runs if run.test_error)
    error = counted_rate(mistakes / total, total, "held-out training rows")
    return replace(runs[0], test_rows=total, test_error=error)


def _trial(
    problem: Problem, network: Network, train: Examples, test: Examples, label: str
) -> Trial:
    m, effort = len(train), problem.effort
    if _FEWEST_STEPS * _step_work(network) > _MOST_WORK * effort.work:
        reason = "The model is too costly to train at this effort. Use occamlab train."
        return Trial(m, reason=reason)
    wanted = effort.trial_epochs * max(_STEPS_AN_EPOCH, steps_for(1, m, BATCH_SIZE))
    affordable = _TEST_WORK * effort.work / row_work(network)
    rows = int(np.clip(affordable, _FEWEST_TEST_ROWS, _MOST_TEST_ROWS))
    settings = Settings(
        steps=min(wanted, _affordable_steps(problem, network)),
        batch_size=BATCH_SIZE,
        task=problem.task,
        loss=LOSS,
        train_rows=min(rows // 2, 2000),
        test_rows=(test_rows := min(len(test), rows)),
        seed=problem.seed,
    )
    try:
        module, run = fit_draw(network, OPTIMIZER, train, settings, test=test, label=label)
    except InputError as error:
        return Trial(m, reason=str(error))
    if run.diverged:
        return Trial(m, reason=run.diverged)
    errors = run.history[-1].train_error, run.test_error
    return Trial(m, settings.steps, test_rows, *errors, learned=(network, module))


def _affordable_steps(problem: Problem, network: Network) -> int:
    steps = int(_STEP_WORK * problem.effort.work / _step_work(network))
    return min(problem.effort.trial_steps, max(_FEWEST_STEPS, steps))


def row_work(network: Network) -> float:
    return network.cost + _ACTIVATION_COST * network.activations


def _step_work(network: Network) -> float:
    """A forward and a backward pass, and the optimiser's products with each weight matrix."""
    work = 3 * BATCH_SIZE * row_work(network) + _OPERATION_COST * len(network.operations)
    for parameter in network.parameters:
        side = min(parameter.shape[:2]) if len(parameter.shape) > 1 else 0
        work += math.prod(parameter.shape) * (_WEIGHT_COST + 11 * side)
    return work
