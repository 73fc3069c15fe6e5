"""The audit's short training runs: the bound's own task, and the task with all classes."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.data.copies import copy_groups
from occamlab.models import Gaussian
from occamlab.models.reading.network import Network
from occamlab.models.running.devices import moved, using
from occamlab.models.running.threads import single_threaded
from occamlab.training.examples import Arrays
from occamlab.training.loop import Settings, fit, steps_for
from occamlab.training.optimizers import make_optimizer
from occamlab.training.scoring import Scorer
from occamlab.workflows.rates import counted_rate
from occamlab.workflows.task import Task, read_network

OPTIMIZER, LOSS, BATCH_SIZE = "modular", "cross-entropy", 64
FITTED = 0.02  # a run with more training error than this is underfitted

# The effort depends on sizes alone, never on timing. Work is in multiply-adds, or their worth.
_EPOCHS, _ENOUGH_STEPS, _MOST_STEPS, _FEWEST_STEPS = 15, 150, 400, 24
_STEP_WORK, _TEST_WORK = 1.2e11, 2e10  # for each of the two runs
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
        return None if self.train_error is None else self.train_error > FITTED


@dataclass(frozen=True)
class Trials:
    """`full` is `binary` itself where the two tasks and their rows are the same."""

    binary: Trial
    full: Trial


def run_trials(
    model: Any, task: Task, m: int, init: Gaussian | None, seed: int, *, full: bool = True
) -> Trials:
    train, test = task.split
    two_classes = [Arrays(task.shaped(part.x), task.binary(part.y)) for part in task.split]
    binary = _trial(task.network, *two_classes, m=m, seed=seed, label="Training, two classes")
    if not full:
        return Trials(replace(binary, learned=None), Trial(0, reason="It was not asked for."))
    network, classes = task.network, len(task.classes)
    if classes > 2:
        try:
            with warnings.catch_warnings(action="ignore"):  # the first reading gave them
                network = read_network(
                    model, task.split, task.input_shape, init, classes, network.device
                )
        except InputError as error:
            return Trials(binary, Trial(0, reason=f"With {classes} outputs: {error}"))
        if network.outputs < classes:
            reason = (
                f"The model has {network.outputs} output{'s' * (network.outputs > 1)}, too few for "
                f"{classes} classes. Pass a function that takes `outputs`."
            )
            return Trials(binary, Trial(0, reason=reason))
    rows = min(len(train), max(m, _affordable_steps(network) * BATCH_SIZE))
    if classes == 2 and rows == m:
        return Trials(binary, binary)
    parts = [Arrays(task.shaped(part.x), part.y) for part in (train, test)]
    return Trials(binary, _trial(network, *parts, m=rows, seed=seed, label="Training, all classes"))


def validate(network: Network, train: Arrays, *, folds: int, seed: int, label: str) -> Trial:
    """Hold out a third of the training rows and train on the rest, for `folds` of the thirds."""
    runs, fold_of_row = [], np.unique(copy_groups(train.x), return_inverse=True)[1] % 3
    for fold in range(folds):
        held = fold_of_row == fold
        parts = (Arrays(train.x[rows], train.y[rows]) for rows in (~held, held))
        run = _trial(network, *parts, m=int((~held).sum()), seed=seed, label=label)
        if run.test_error is None:
            return run
        runs.append(run)
    rows = sum(run.test_rows for run in runs)
    mistakes = sum(run.test_error.value * run.test_rows for run in runs if run.test_error)
    error = counted_rate(mistakes / rows, rows, "held-out training rows")
    return replace(runs[0], test_rows=rows, test_error=error)


def _trial(
    network: Network, train: Arrays, test: Arrays, *, m: int, seed: int, label: str
) -> Trial:
    if _FEWEST_STEPS * _step_work(network) > _MOST_WORK:
        return Trial(m, reason="The model is too costly to train in an audit. Use occamlab train.")
    wanted = max(_ENOUGH_STEPS, steps_for(_EPOCHS, m, BATCH_SIZE))
    steps = min(wanted, _affordable_steps(network))
    rows = int(np.clip(_TEST_WORK / row_work(network), _FEWEST_TEST_ROWS, _MOST_TEST_ROWS))
    test_rows = min(len(test), rows)
    settings = Settings(
        steps=steps,
        batch_size=BATCH_SIZE,
        loss=LOSS,
        train_rows=min(rows // 2, 2000),
        test_rows=test_rows,
        seed=seed,
    )
    runner = network.runner
    scorer = Scorer(runner.squash, network.outputs == 1, runner.dtype, runner.channels_last)
    # One thread keeps the order of every sum, whatever the machine's setting.
    with single_threaded(), torch.inference_mode(False), using(network.device):
        try:
            module = moved(_without_borrowed_statistics(network.draw(seed)), network.device)
            optimizer, _ = make_optimizer(OPTIMIZER, module, steps)
            first = Arrays(train.x[:m], train.y[:m])
            run = fit(module, optimizer, first, settings, test=test, scorer=scorer, label=label)
        except InputError as error:
            return Trial(m, reason=str(error))
    if run.diverged:
        return Trial(m, reason=run.diverged)
    last = run.history[-1]
    assert last.test_error is not None
    test_error = counted_rate(last.test_error, test_rows, "test rows")
    return Trial(m, steps, test_rows, last.train_error, test_error, learned=(network, module))


def _without_borrowed_statistics(module: nn.Module) -> nn.Module:
    """A draw gives every BatchNorm statistics, which training would outdate unless they move."""
    for layer in module.modules():
        if not isinstance(layer, nn.modules.batchnorm._BatchNorm):
            continue
        if not layer.track_running_stats:
            layer.running_mean = layer.running_var = None
        elif layer.affine and not layer.weight.requires_grad:
            layer.reset_running_stats()
    return module


def _affordable_steps(network: Network) -> int:
    return min(_MOST_STEPS, max(_FEWEST_STEPS, int(_STEP_WORK / _step_work(network))))


def row_work(network: Network) -> float:
    return network.cost + _ACTIVATION_COST * network.activations


def _step_work(network: Network) -> float:
    """A forward and a backward pass, and the optimiser's products with each weight matrix."""
    work = 3 * BATCH_SIZE * row_work(network) + _OPERATION_COST * len(network.operations)
    for parameter in network.parameters:
        side = min(parameter.shape[:2]) if len(parameter.shape) > 1 else 0
        work += math.prod(parameter.shape) * (_WEIGHT_COST + 11 * side)
    return work
