"""Each candidate's evidence for the same labels, and the gaps between them."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.estimate import Estimate
from occamlab.counts.running.progress import progress
from occamlab.gp import regression_evidence
from occamlab.gp.evidence import evidence
from occamlab.models.running.failures import explain
from occamlab.report.section import Summary
from occamlab.workflows.bounding import DELTA, Bound, bound_on
from occamlab.workflows.compare.candidates import Candidate
from occamlab.workflows.compare.gaps import (
    SHARE_OF_MANY_CLASSES,
    SMALLEST_GAP,
    Gap,
    Standing,
    gap,
    without_each_group,
)
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import Trial, trial_on


@dataclass(frozen=True)
class Weighed:
    """A candidate whose evidence is known. It has a `trial` if training was asked for.

    A regression's `bound` holds the evidence alone: its error is infinite.
    """

    candidate: Candidate
    problem: Problem
    bound: Bound
    standing: Standing
    trial: Trial | None = None


@dataclass(frozen=True)
class Contest:
    """`ranking` is best first, and `gaps` are by pairs of ranks, which count from 1."""

    ranking: list[Weighed]
    gaps: dict[tuple[int, int], Gap]
    failed: list[Summary]


def weigh(
    candidates: Sequence[Candidate],
    prepare: Callable[[Candidate], Problem],
    m: int,
    rows: np.ndarray,
    train: bool,
) -> Contest:
    """On the first m training rows, of which a regression's evidence takes only `rows`."""
    delta = DELTA / len(candidates)  # those that fail keep their share, as the labels can cause it
    ranking, failed = [], []
    with progress("Candidates", len(candidates)) as advance:
        for candidate in candidates:
            try:
                entry = _weighed(candidate, prepare(candidate), m, rows, delta)
            except Exception as error:  # the user's code may raise anything
                failed.append({"name": candidate.name, "reason": _reason(error)})
            else:
                ranking.append(replace(entry, trial=_trial(entry.problem, m)) if train else entry)
            advance(1)
    if not ranking:
        reasons = "".join(f"\n  {row['name']}: {row['reason']}" for row in failed)
        raise InputError(f"Every candidate failed.{reasons}")
    ranking.sort(key=lambda entry: -entry.standing.value)
    pairs = combinations(enumerate(ranking, 1), 2)
    gaps = {(i, j): gap(upper.standing, lower.standing) for (i, upper), (j, lower) in pairs}
    return Contest(ranking, gaps, failed)


def _weighed(
    candidate: Candidate, problem: Problem, m: int, rows: np.ndarray, delta: float
) -> Weighed:
    (train, test), task = problem.split, problem.task
    x, y = train.take(rows)
    if train.targets:
        no_bound, mean = Estimate(math.inf, None, "none"), task.baseline(train.y, test.y)
        bound = Bound(m, problem.kernel.regression_evidence(x, y), no_bound, mean)
    else:
        bound = bound_on(problem, m, delta)

    def replicate(kernel: np.ndarray, y: np.ndarray) -> float:
        if train.targets:
            return regression_evidence(kernel, y).log_evidence.value
        return evidence(kernel, y, classes=task.outputs, rough=True).value

    with warnings.catch_warnings(action="ignore"):  # the evidence reports on its own kernel
        kernel = problem.kernel.on(x).matrix
    found, replicates = bound.evidence.log_evidence, without_each_group(replicate, kernel, y)
    resolution = max(SMALLEST_GAP, -found.value * SHARE_OF_MANY_CLASSES * (len(train.classes) > 2))
    standing = Standing(found.value, found.stderr or 0.0, replicates, bound.settled, resolution)
    return Weighed(candidate, problem, bound, standing)


def _trial(problem: Problem, m: int) -> Trial:
    try:
        return replace(trial_on(problem, m), learned=None, tested=None)
    except Exception as error:  # the evidence is worth keeping
        return Trial(m, reason=_reason(error))


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{explain(error)}."
