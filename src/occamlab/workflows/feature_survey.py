"""A model's features before and after training: the audit's own run, or a checkpoint."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from occamlab._core.errors import InputError
from occamlab.counts.running.progress import progress
from occamlab.features import FeatureAnalysis, FiniteSizeWarning, analyze, drift, extract
from occamlab.models.reading.probing import input_tensor
from occamlab.models.running.devices import moved
from occamlab.models.running.threads import single_threaded
from occamlab.models.running.unpacking import scores_of
from occamlab.report.results import FeatureSurvey
from occamlab.training.examples import Arrays, Examples, in_batches
from occamlab.workflows.task import Task
from occamlab.workflows.trial import Trials, row_work

AUDIT_ROWS = 2000
_FEWEST_ROWS, _WORK = 256, 4e9  # multiply-adds for one pass
_BATCH_SIZE = 128
_WIDEST, _SUBSAMPLE = 768, 500  # past that width an audit uses the Gram form


@dataclass(frozen=True)
class Rows:
    """Some rows of a data set, in batches as the model takes them. It can be read many times."""

    examples: Examples
    numbers: np.ndarray
    prepare: Callable[[np.ndarray], torch.Tensor]

    def __iter__(self) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
        with progress("Reading features", len(self.numbers)) as advance:
            for rows in in_batches(self.numbers, _BATCH_SIZE):
                x, y = self.examples.take(rows)
                yield self.prepare(x), y
                advance(len(rows))

    def first(self, count: int) -> "Rows":
        return replace(self, numbers=self.numbers[:count])


def some_rows(total: int, most: int | None, seed: int) -> np.ndarray:
    """In random order, since a source may be sorted by class."""
    return np.random.default_rng(seed).permutation(total)[:most]


def survey_trial(task: Task, trials: Trials, seed: int) -> FeatureSurvey:
    """The run on all classes where there was one, and otherwise the bound's."""
    trial = trials.full if trials.full.learned else trials.binary
    if trial.learned is None:
        return FeatureSurvey("training", reason=f"The model was not trained. {trial.reason}")
    network, after = trial.learned
    before = moved(network.draw(seed), network.device)
    if network.outputs == 1 and network.own_outputs > 1:  # any other outputs were not trained
        for module in (before, after):
            module.register_forward_hook(_first_output)
    most = int(np.clip(_WORK / row_work(network), _FEWEST_ROWS, AUDIT_ROWS))
    train, test = (
        Rows(
            Arrays(task.shaped(part.x), task.binary(part.y) if network.outputs == 1 else part.y),
            some_rows(total, most, seed),
            lambda x: input_tensor(x, network.runner.dtype),
        )
        for part, total in zip(task.split, (trial.m, len(task.split.test)), strict=True)
    )
    which = "all classes" if trial is trials.full else "the two-class task"
    weights = f"The weights are those of the audit's run of {trial.steps:,} steps on {which}."
    try:
        with single_threaded(), threadpool_limits(1):
            options = audit_options(after, test)
            last = quiet_analysis(after, train, test, initial=before, **options)
            first = quiet_analysis(before, train, test, **options)
            features = [extract(each, test.first(drift.ROWS)) for each in (before, after)]
            turned = drift.kernel_drift(*features)
    except InputError as error:
        return FeatureSurvey("training", reason=str(error).partition(" Name a layer")[0])
    return FeatureSurvey(
        "training", last, first, kernel_drift=turned, test_error=trial.test_error, notes=(weights,)
    )


def audit_options(module: nn.Module, test: Rows) -> dict[str, Any]:
    wide = extract(module, test.first(2)).shape[1] > _WIDEST
    return {"subsample": _SUBSAMPLE if wide else None}


def quiet_analysis(module: nn.Module, train: Rows, test: Rows, **options: Any) -> FeatureAnalysis:
    """The report shows the result's warnings itself."""
    with warnings.catch_warnings(action="ignore", category=FiniteSizeWarning):
        return analyze(module, train, test, **options)


def _first_output(module: nn.Module, args: Any, result: Any) -> torch.Tensor:
    return scores_of(result).reshape(len(args[0]), -1)[:, :1]
