"""Repeating recipes over seeds, tuning their rates, and the claims that recur about them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from occamlab._core.arguments import MAX_SEED
from occamlab._core.seeds import generator
from occamlab_experiments import recipes
from occamlab_experiments.claims import Claim, judge, too_large
from occamlab_experiments.images import Images
from occamlab_experiments.lab import Lab
from occamlab_experiments.panels import Line
from occamlab_experiments.recipes import Recipe, Trace

REPEATS = 3
RATES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)

# In points of accuracy.
TRAINED = 10.0  # above chance
COMPARABLE = 3.0  # the widest gap between AGD and tuned Adam in the thesis is 2.3
REPRODUCED = 2.0  # from a published figure


@dataclass(frozen=True)
class Trial:
    """A recipe's runs, one for each seed."""

    recipe: Recipe
    images: Images
    runs: Sequence[dict[str, Trace]]

    def values(self, name: str, part: str = "mean") -> np.ndarray:
        """A trace, of shape (repeats, records)."""
        return np.array([run[name][part] for run in self.runs])

    def final(self, name: str) -> np.ndarray:
        return self.values(name)[:, -1]

    def noise(self, part: str = "test") -> float:
        """The binomial error of the final accuracy in points, which more seeds do not shrink."""
        rows = len(self.images.test)
        if part == "train":
            rows = min(len(self.images.train), recipes.TRAIN_ROWS)
        accuracy = self.final(f"{part}_accuracy").mean()
        return math.sqrt(accuracy * (100 - accuracy) / rows)

    def line(self, name: str, label: str | None = None, **style: Any) -> Line:
        """The mean over seeds; for a trace of steps, with the range in each window."""
        trace = self.runs[0][name]
        if style.pop("band", False):
            style["band"] = self.values(name, "low").min(0), self.values(name, "high").max(0)
        return Line(trace["epoch"], self.values(name).mean(0), label, **style)

    def pair(self, name: str, label: str | None, color: int) -> list[Line]:
        """On the training set, solid, and on the test set, dotted."""
        train, test = f"train_{name}", f"test_{name}"
        return [self.line(train, label, color=color), self.line(test, color=color, style=":")]


@dataclass
class Trainer:
    """Trains on one set of images, and never does the same run twice."""

    lab: Lab
    images: Images
    _done: dict[tuple[Recipe, int], dict[str, Trace]] = field(default_factory=dict)

    def trial(self, recipe: Recipe, repeats: int = REPEATS) -> Trial:
        return self.trials([recipe], repeats)[0]

    def trials(self, wanted: Sequence[Recipe], repeats: int = REPEATS) -> list[Trial]:
        """Runs that are asked for together can share the workers."""
        cases = dict.fromkeys(product(wanted, range(repeats)))
        new = [case for case in cases if case not in self._done]
        if new:
            traces = self.lab.map(partial(_run, self.images), new, "Runs")
            self._done.update(zip(new, traces, strict=True))
        return [
            Trial(recipe, self.images, [self._done[recipe, repeat] for repeat in range(repeats)])
            for recipe in wanted
        ]

    def sweep(self, recipe: Recipe, rates: Sequence[float], repeats: int = REPEATS) -> list[Trial]:
        return self.trials([replace(recipe, rate=rate) for rate in rates], repeats)

    def tuned(self, recipe: Recipe, rates: Sequence[float]) -> Trial:
        """At the rate with the best test accuracy for the first seed, which favours a baseline."""
        best = max(self.sweep(recipe, rates, 1), key=lambda trial: trial.final("test_accuracy")[0])
        return self.trial(best.recipe)


def _run(images: Images, lab: Lab, case: tuple[Recipe, int]) -> dict[str, Trace]:
    recipe, repeat = case
    seed = int(generator(lab.seed, repeat).integers(MAX_SEED))
    traces = recipes.train(recipe, images, seed, lab.device)
    lab.runs.append({"data": images.name, **asdict(recipe), "repeat": repeat, "traces": traces})
    return traces


def trains(statement: str, trials: Sequence[Trial]) -> Claim:
    values = [trial.final("train_accuracy") - 100 * trial.images.chance for trial in trials]
    noise = max(trial.noise("train") for trial in trials)
    quantity = "points of training accuracy over chance"
    return judge(statement, quantity, values, above=TRAINED, noise=noise)


def leads(statement: str, pairs: Sequence[tuple[Trial, Trial]], *, by: float = 0.0) -> Claim:
    """The first of each pair has a test accuracy more than `by` points above the second's."""
    values = [one.final("test_accuracy") - other.final("test_accuracy") for one, other in pairs]
    noise = max(math.hypot(one.noise(), other.noise()) for one, other in pairs)
    return judge(statement, "lead in points of test accuracy", values, above=by, noise=noise)


def fits_better(statement: str, pairs: Sequence[tuple[Trial, Trial]]) -> Claim:
    """The first of each pair ends at a lower training loss than the second."""
    with np.errstate(divide="ignore", invalid="ignore"):
        values = [one.final("train_loss") / other.final("train_loss") for one, other in pairs]
    return judge(statement, "ratio of training losses", values, below=1)


def reaches(statement: str, trials: Sequence[Trial], published: Sequence[float]) -> Claim:
    """The test accuracies are the published ones, which only a run like the thesis's can show."""
    if not trials or not all(trial.images.complete for trial in trials):
        return too_large(statement, "the whole data set")
    values = [t.final("test_accuracy") - value for t, value in zip(trials, published, strict=True)]
    noise = max(trial.noise() for trial in trials)
    quantity = "points from the published test accuracy"
    return judge(statement, quantity, values, above=-REPRODUCED, below=REPRODUCED, noise=noise)
