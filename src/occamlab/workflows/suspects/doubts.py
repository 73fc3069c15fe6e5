"""The doubt about every row's label, and `suspect_rows`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import rich.style  # noqa: F401  (now, or scikit-learn's import of it draws from `random` mid-call)
from scipy.special import expit

from occamlab._core.arguments import seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.seeds import generator
from occamlab.counts.running.pool import AnyExecutor
from occamlab.data import load
from occamlab.data.examples import Arrays, Split
from occamlab.data.folders import read_whole
from occamlab.data.readers.image_folder import MAX_SIZE
from occamlab.data.sources import is_image_source
from occamlab.data.tasks import Regression
from occamlab.models import Gaussian
from occamlab.models.running.devices import Device
from occamlab.workflows.effort import Effort
from occamlab.workflows.kernel_fit import KernelFit
from occamlab.workflows.problem import Problem
from occamlab.workflows.splits import classifier_data
from occamlab.workflows.suspects.mixtures import Judgement, Numbers, judge_classes
from occamlab.workflows.suspects.opinions import opinions

_NO_OPINION = "The untrained model has no usable kernel, and no other learner reads these inputs."


@dataclass(frozen=True, eq=False)
class Doubts:
    """A judgement of the classes or of each target, and what the others suggest for each row."""

    rows: Arrays
    judgements: list[Judgement]
    suggestions: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        """For several targets, those of each row's most doubtful."""
        return np.max([each.log_odds for each in self.judgements], axis=0)

    @property
    def flagged(self) -> np.ndarray:
        return self.log_odds > 0

    @property
    def order(self) -> np.ndarray:
        """The most doubtful first."""
        return np.argsort(-self.log_odds, kind="stable")

    def table(self) -> pd.DataFrame:
        rows, columns = self.rows, {}
        if rows.targets:
            worst = np.argmax([each.log_odds for each in self.judgements], axis=0)
            both = (each.reshape(len(rows), -1) for each in (rows.y, self.suggestions))
            labels, suggestions = (each[np.arange(len(rows)), worst] for each in both)
            columns = {"target": np.array(rows.targets, object)[worst]} if rows.targets[1:] else {}
        else:
            labels, suggestions = np.array(rows.classes, object)[[rows.y, self.suggestions]]
        named = {"row": rows.source_rows, "label": labels, "suggestion": suggestions}
        judged = {"score": expit(self.log_odds), "flagged": self.flagged}
        return pd.DataFrame(named | judged | columns).iloc[self.order].reset_index(drop=True)


def suspect_rows(
    model: Any,
    data: Any,
    *,
    init: Gaussian | None = None,
    effort: Effort | str = "standard",
    seed: int = 0,
    image_size: int | None = None,
    executor: AnyExecutor | None = None,
    device: Device = "cpu",
) -> pd.DataFrame:
    """Rank every row by the chance that its label is wrong. No network is trained.

    Each row is predicted from the others, without its copies or its group, by the model's kernel
    and by cheap learners that suit the data. The time is linear in the rows.

    Args:
        model: As for `audit`. None is the data's default model.
        data: Anything that `data.load` takes. An official test set is examined too.
        init: A `Gaussian`, or None for the model's own initialisation.
        effort: "quick", "standard" or "thorough": the size of the kernel's blocks, and its draws.
        seed: Fixes the blocks, folds and draws.
        image_size: The side to which a folder's images are resized (64).
        executor: Runs the kernel's blocks, such as a Dask client.
        device: Where a sampled kernel's networks are run, such as "cuda".

    Returns:
        A line for each row, the most doubtful first. `row` is its position in the source, from 0.
        `label` is as given, and `suggestion` what the other rows predict. `score` is the chance
        that the label is wrong, and `flagged` whether that is above a half. With several targets,
        a line is about the row's most doubtful, which `target` names.

    >>> x, y = np.arange(200.0)[:, None] / 100 - 1, np.arange(200) // 100
    >>> y[7] = 1
    >>> suspect_rows("mlp", (x, y)).loc[0, ["row", "label", "suggestion"]].tolist()
    [np.int64(7), '1', '0']
    """
    if image_size is not None:
        if not is_image_source(data):
            raise InputError("image_size applies only to a folder of images.")
        data = load(read_whole(data, whole_number("image_size", image_size, 4, MAX_SIZE)))
    data = classifier_data(model, data)
    rows = data.select(generator(seed_number(seed)).permutation(len(data)))
    options: dict[str, Any] = {"init": init, "seed": seed, "device": device, "effort": effort}
    problem = Problem.prepare(model, Split(rows, rows.select(slice(1))), **options)
    _ = problem.kernel  # which refuses a model that does not suit the data
    return doubts(problem, problem.split.train, executor=executor).table()


def doubts(
    problem: Problem,
    rows: Arrays,
    known: KernelFit | None = None,
    executor: AnyExecutor | None = None,
) -> Doubts:
    """`known` is as for `opinions`."""
    if rows.targets:
        return _of_numbers(problem, rows, known, executor)
    scores = _stacked(opinions(problem, rows, problem.task, known, executor))
    scores -= scores.mean(1, keepdims=True)
    scores -= scores.mean(0)  # which the classes' shifts make up for, and the search is quicker
    spreads = scores.std((0, 1))
    judgement = judge_classes(scores / np.where(spreads > 1e-6, spreads, 1), rows.y)
    return Doubts(rows, [judgement], judgement.scores.argmax(1))


def _of_numbers(
    problem: Problem, rows: Arrays, known: KernelFit | None, executor: AnyExecutor | None
) -> Doubts:
    """Far targets are first drawn in, so that one slip of a unit does not spoil every fit."""
    y = rows.y.reshape(len(rows), -1)
    low, centre, high = np.quantile(y, [0.15, 0.5, 0.85], axis=0)
    unit = np.where(high > low, high - low, Regression.fit(rows.targets, y).spread)
    tamed = replace(rows, y=np.arcsinh((y - centre) / unit).reshape(rows.y.shape))
    task = Regression.fit(rows.targets, tamed.y)
    scores = _stacked(opinions(problem, tamed, task, known, executor))
    labels = task.standard_scores(tamed.y)
    judgements = [Numbers(scores[:, i], labels[:, i]).judge() for i in range(task.outputs)]
    found = task.predictions(np.column_stack([each.scores for each in judgements]))
    return Doubts(rows, judgements, np.sinh(found) * unit + centre)


def _stacked(scores: list[np.ndarray]) -> np.ndarray:
    if not scores:
        raise InputError(_NO_OPINION)
    return np.stack(scores, axis=-1, dtype=np.float64)
