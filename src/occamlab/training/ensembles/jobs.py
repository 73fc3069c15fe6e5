"""What each run is given, and what it hands back."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from occamlab._core.arguments import numeric_array, one_of, real_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.counts.space import as_labels
from occamlab.data.labels import is_continuous
from occamlab.data.tasks import Classification
from occamlab.training.ensembles.recipe import (
    AT_CONVERGENCE,
    AT_LIMIT,
    MODULAR,
    OPTIMIZERS,
    OWN_DECAY,
    SGD,
    SGLD,
    STOPS,
    Recipe,
    default_rate,
)
from occamlab.training.ensembles.schedule import Schedule, new_schedule
from occamlab.training.optimizers import checked_rate
from occamlab.training.settings import MAX_STEPS

TASK = Classification()  # a function is a labelling
_TASKS = ("classification", "regression")
_IF_NUMBERS = 'To learn numbers, give task="regression".'
_TRAINING_STREAM = 7  # keeps a run's key apart from those of the prior's chunks


class Job(NamedTuple):
    """One run: its training set with labels, its batches, and the source of its weights.

    `labels` are class indices, or in a regression floats (rows, outputs) for the outputs to match.
    """

    train: np.ndarray
    labels: np.ndarray
    schedule: Schedule
    rng: np.random.Generator


class RunEnd(NamedTuple):
    """Why a run ended, after how many updates, and its outputs (m, outputs) on all of x.

    It is FINISHED if it met the rule for stopping, and UNCONVERGED if it ran out of steps.
    """

    ending: int
    steps: int
    outputs: np.ndarray


class PathTrainer(Protocol):
    """A way of carrying out jobs. Threads call `train` at once."""

    method: str

    @property
    def chunk_size(self) -> int:
        """Jobs in a call. It does not depend on workers, timing or the number of runs."""

    def train(self, jobs: list[Job]) -> list[RunEnd]: ...


def make_recipe(
    train_size: int,
    *,
    optimizer: Any,
    lr: Any,
    batch_size: Any,
    loss: Any,
    max_steps: Any,
    stop: Any = "fit",
    momentum: Any = 0.0,
    weight_decay: Any = None,
    temperature: Any = None,
    tolerance: Any = 0.0,
) -> Recipe:
    method = OPTIMIZERS.index(one_of("optimizer", optimizer, OPTIMIZERS))
    ending = STOPS.index(one_of("stop", stop, STOPS))
    if real_number("momentum", momentum, 0) >= 1:
        raise InputError(f"momentum must be below 1, not {momentum!r}.")
    if momentum and method != SGD:
        raise InputError(f"momentum is for sgd, not {optimizer}.")
    if temperature is None:
        temperature = 1 / train_size if method == SGLD else 0.0
    elif method != SGLD:
        raise InputError(f"temperature is for sgld, not {optimizer}.")
    if method == SGLD and ending == AT_CONVERGENCE:
        ending = AT_LIMIT  # a Langevin chain's loss never settles
    if weight_decay is None:
        weight_decay = OWN_DECAY if method == MODULAR else 0.0
    else:
        weight_decay = real_number("weight_decay", weight_decay, 0)
    batch_size = train_size if batch_size is None else whole_number("batch_size", batch_size, 1)
    return Recipe(
        optimizer=method,
        lr=checked_rate(default_rate(optimizer) if lr is None else lr),
        momentum=float(momentum),
        weight_decay=weight_decay,
        temperature=real_number("temperature", temperature, 0),
        batch_size=min(batch_size, train_size),
        square=TASK.loss_name(loss) == "square",
        stop=ending,
        tolerance=real_number("tolerance", tolerance, 0),
        max_steps=whole_number("max_steps", max_steps, 0, MAX_STEPS),
    )


class TrainingSets:
    """What the runs learn from. `labels` and `indices` have one row for all, or a row for each.

    Without `indices`, each run draws `size` inputs of its own. A regression's `labels` have a
    last axis for its targets.
    """

    def __init__(
        self,
        y: Any,
        m: int,
        runs: int,
        size: Any = None,
        indices: Any = None,
        task: str | None = None,
    ) -> None:
        if task is None:
            self.is_regression = _is_measured(y, m)
        else:
            self.is_regression = one_of("task", task, _TASKS) == "regression"
        self.labels = (_numbers if self.is_regression else _classes)(y, m, runs)
        if (size is None) == (indices is None):
            raise InputError(
                "Give either train_size, for a fresh training set in each run, or train_indices."
            )
        self.indices = None if indices is None else _checked_indices(indices, m, runs)
        size = size if self.indices is None else self.indices.shape[1]
        self.size = whole_number("train_size", size, 1, m)

    def job(self, seed: int, number: int) -> Job:
        """It depends on the seed and the run's number alone, so every path gets the same."""
        rng = generator(seed, _TRAINING_STREAM, number)
        labels = self.labels[number % len(self.labels)]
        if self.indices is None:
            train = np.sort(rng.choice(len(labels), self.size, replace=False))
        else:
            train = self.indices[number % len(self.indices)].astype(np.int64)
        taught = labels[train].astype(np.float64 if self.is_regression else np.int64)
        return Job(train, taught, new_schedule(rng, self.size), rng)


def _is_measured(y: Any, m: int) -> bool:
    """As `load` decides, from the first run's labels."""
    try:
        values = numeric_array("y", y)
    except InputError:  # labels may be written as a string
        return False
    if values.ndim > 2 or values.size < 2:
        return values.ndim > 2
    is_by_run = values.ndim == 2 and values.shape[1] == m != len(values)
    return any(map(is_continuous, values[:1] if is_by_run else values.reshape(len(values), -1).T))


def _classes(y: Any, m: int, runs: int) -> np.ndarray:
    given = y if isinstance(y, str | list | tuple) else numeric_array("y", y)
    try:
        labels = as_labels(given)
    except InputError as error:
        raise InputError(
            f"y must hold a class index for each input. {error} {_IF_NUMBERS}"
        ) from None
    if labels.shape not in ((m,), (runs, m)):
        raise InputError(
            f"y needs a label for each of the {m:,} inputs, or a row of them for each of the "
            f"{runs:,} runs; its shape is {labels.shape}. {_IF_NUMBERS}"
        )
    return np.atleast_2d(labels)


def _numbers(y: Any, m: int, runs: int) -> np.ndarray:
    """Of shape (1 or runs, m, targets)."""
    values = numeric_array("y", y).astype(np.float64)
    for_each_run = values.ndim < 4 and values.shape[:2] == (runs, m)
    for_all = values.ndim < 3 and values.shape[:1] == (m,)
    if for_each_run == for_all or not values.size:
        raise InputError(
            f"y needs the shape ({m},) or ({m}, targets), or for a target in each run ({runs}, "
            f"{m}, targets); its shape is {values.shape}"
            + (", which could be either." if for_each_run and for_all else ".")
        )
    return values.reshape(runs if for_each_run else 1, m, -1)


def _checked_indices(train_indices: Any, m: int, runs: int) -> np.ndarray:
    indices = numeric_array("train_indices", train_indices)
    if indices.size == 0:
        raise InputError("train_indices is empty: a run needs at least one example.")
    if indices.dtype.kind not in "iu":
        raise InputError(
            f"train_indices must hold row numbers of x, not {indices.dtype.name} values."
        )
    if indices.ndim != 1 and (indices.ndim != 2 or len(indices) != runs):
        raise InputError(
            f"train_indices must be one list, or one for each of the {runs:,} runs; its shape is "
            f"{indices.shape}."
        )
    if indices.min() < 0 or indices.max() >= m:
        raise InputError(
            f"train_indices run from {indices.min()} to {indices.max()}, but x has rows 0 to "
            f"{m - 1}."
        )
    if not np.diff(np.sort(indices)).all():
        raise InputError("train_indices names an input twice in one training set.")
    return np.atleast_2d(indices)
