"""Each candidate's evidence for the same labels, and the gaps between them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from occamlab._core.errors import InputError
from occamlab.counts.running.progress import progress
from occamlab.models.running.failures import explain
from occamlab.report.section import Summary
from occamlab.workflows.bounding import DELTA, Bound, bound_on
from occamlab.workflows.compare.candidates import Candidate
from occamlab.workflows.compare.gaps import Gap, Standing, gap, without_each_group
from occamlab.workflows.problem import Problem
from occamlab.workflows.trial import Trial, trial_on


@dataclass(frozen=True)
class Weighed:
    """A candidate whose evidence is known. It has a `trial` if training was asked for."""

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
    candidates: Sequence[Candidate], prepare: Callable[[Candidate], Problem], m: int, train: bool
) -> Contest:
    delta = DELTA / len(candidates)  # those that fail keep their share, as the labels can cause it
    ranking, failed = [], []
    with progress("Candidates", len(candidates)) as advance:
        for candidate in candidates:
            try:
                entry = _weighed(candidate, prepare(candidate), m, delta)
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


def _weighed(candidate: Candidate, problem: Problem, m: int, delta: float) -> Weighed:
    bound, train = bound_on(problem, m, delta), problem.binary.train
    with warnings.catch_warnings(action="ignore"):  # the evidence reports on its own kernel
        kernel = problem.kernel.on(train.x[:m]).matrix
    evidence, replicates = bound.evidence.log_evidence, without_each_group(kernel, train.y[:m])
    standing = Standing(evidence.value, evidence.stderr or 0.0, replicates, bound.settled)
    return Weighed(candidate, problem, bound, standing)


def _trial(problem: Problem, m: int) -> Trial:
    try:
        return replace(trial_on(problem, m), learned=None)
    except Exception as error:  # the evidence is worth keeping
        return Trial(m, reason=_reason(error))


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{explain(error)}."
