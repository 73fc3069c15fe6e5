"""The claims that recur about optimisers."""

import math
from collections.abc import Sequence

import numpy as np

from occamlab_experiments.harness import Claim, judge, too_large
from occamlab_experiments.setups.optimizers.recipe import TRAIN_ROWS
from occamlab_experiments.training.trainer import Repeats

# In points of accuracy.
TRAINED = 10.0  # above chance
COMPARABLE = 3.0  # the widest gap between AGD and tuned Adam in the thesis is 2.3
REPRODUCED = 2.0  # from a published figure


def trains(statement: str, trials: Sequence[Repeats]) -> Claim:
    values = [trial.final("train_accuracy") - 100 * trial.images.chance for trial in trials]
    noise = max(_noise(trial, "train") for trial in trials)
    quantity = "points of training accuracy over chance"
    return judge(statement, quantity, values, above=TRAINED, noise=noise)


def leads(statement: str, pairs: Sequence[tuple[Repeats, Repeats]], *, by: float = 0.0) -> Claim:
    """The first of each pair has a test accuracy more than `by` points above the second's."""
    values = [one.final("test_accuracy") - other.final("test_accuracy") for one, other in pairs]
    noise = max(math.hypot(_noise(one), _noise(other)) for one, other in pairs)
    return judge(statement, "lead in points of test accuracy", values, above=by, noise=noise)


def fits_better(statement: str, pairs: Sequence[tuple[Repeats, Repeats]]) -> Claim:
    """The first of each pair ends at a lower training loss than the second."""
    with np.errstate(divide="ignore", invalid="ignore"):
        values = [one.final("train_loss") / other.final("train_loss") for one, other in pairs]
    return judge(statement, "ratio of training losses", values, below=1)


def reaches(statement: str, trials: Sequence[Repeats], published: Sequence[float]) -> Claim:
    """The test accuracies are the published ones, which only a run like the thesis's can show."""
    if not trials or not all(trial.images.complete for trial in trials):
        return too_large(statement, "the whole data set")
    values = [t.final("test_accuracy") - value for t, value in zip(trials, published, strict=True)]
    noise = max(_noise(trial) for trial in trials)
    quantity = "points from the published test accuracy"
    return judge(statement, quantity, values, within=REPRODUCED, noise=noise)


def _noise(trial: Repeats, part: str = "test") -> float:
    """The binomial error of the final accuracy in points, which more seeds do not shrink."""
    images = trial.images
    rows = len(images.test) if part == "test" else min(len(images.train), TRAIN_ROWS)
    accuracy = trial.final(f"{part}_accuracy").mean()
    return math.sqrt(accuracy * (100 - accuracy) / rows)
