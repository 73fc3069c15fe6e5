"""The comparison: from several models and one data set to a ranking by evidence."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from occamlab._core.arguments import seed_number, true_or_false, whole_number
from occamlab._core.errors import InputError
from occamlab._core.formats import stamp
from occamlab.counts.running.progress import progress
from occamlab.data import Split, load
from occamlab.gp.problem import MAX_INPUTS
from occamlab.kernels import Kernel
from occamlab.kernels.closed_form import closed_form_kernel
from occamlab.kernels.monte_carlo import MAX_WORK, KernelSampler
from occamlab.models import Gaussian
from occamlab.models.running.devices import CPU, Device, checked_device
from occamlab.models.running.failures import explain
from occamlab.report.reports import Comparison
from occamlab.workflows import summary, trial
from occamlab.workflows.bounding import DELTA, BoundResult, bound_error
from occamlab.workflows.candidates import Candidate, list_candidates
from occamlab.workflows.comparison_findings import comparison_findings
from occamlab.workflows.gaps import GROUPS, Gap, Standing, gap, without_each_group
from occamlab.workflows.sections import Section, measured, run_section, spelled
from occamlab.workflows.task import Task, fit_task, require_classifier

DEFAULT_ROWS = 500


@dataclass(frozen=True)
class _Entry:
    """A candidate whose evidence is known."""

    candidate: Candidate
    task: Task
    bound: BoundResult
    standing: Standing


def compare(
    models: Any,
    data: Any,
    *,
    test: Any = None,
    init: Gaussian | Sequence[Gaussian | None] | None = None,
    m: int | None = None,
    train: bool = False,
    seed: int = 0,
    device: Device = "cpu",
) -> Comparison:
    """Rank models and initial scales by their evidence for the same labels, without training.

    The evidence is ln P, the log probability that a freshly initialised network gives m training
    rows their two-class labels. Each of the n candidates also gets the bound

        error <= 1 - exp(-(-ln P + ln(2mn / delta)) / (m - 1)),      delta = 0.01,

    which is that of Valle-Pérez, Camargo and Louis (arXiv:1805.08522) at delta / n, so that it
    still holds for the one picked. A candidate that fails is listed with its reason.

    Args:
        models: A list of what `audit` takes as a model, or a dictionary of these by name.
        data: A `Dataset`, an `(x, y)` pair, or anything else that `data.load` takes.
        test: Held-out data. By default, the official test set or a random fifth.
        init: A `Gaussian`, None for each model's own, or a list of these to try on every model.
        m: The training rows, from 10 to 10,000. By default 500, or all if there are fewer.
        train: Also train each candidate on those rows, and measure its test error.
        seed: Fixes the split, every draw and the training runs.
        device: Where networks are run and trained, such as "cuda".

    >>> result = compare(["perceptron", "mlp:depth=1"], "digits", m=200)
    >>> [row["name"] for row in result.summary["ranking"]]
    ['mlp:depth=1', 'perceptron']
    """
    named = isinstance(models, list | tuple) and all(isinstance(one, str) for one in models)
    arguments = [repr(models) if named else "models", spelled(data, "data")]
    if test is not None:
        arguments.append(f"test={spelled(test, 'test')}")
    if init is not None:
        arguments.append(f"init={init!r}".replace("Gaussian(", "occamlab.Gaussian("))
    if checked_device(device) != CPU:
        arguments.append(f"device={str(device)!r}")
    command = f"occamlab.compare({', '.join(arguments)}, m={m}, train={train}, seed={seed})"
    candidates = list_candidates(models, init)
    return run_comparison(
        candidates, data, test=test, m=m, train=train, seed=seed, command=command, device=device
    )


def run_comparison(
    candidates: Sequence[Candidate],
    data: Any,
    *,
    test: Any,
    m: int | None,
    train: bool,
    seed: int,
    command: str,
    train_command: Callable[[Candidate], str] | None = None,
    device: Device = None,
) -> Comparison:
    """`compare`, with the commands that the page gives to repeat it and to train a candidate."""
    seed, device = seed_number(seed), checked_device(device)
    train = true_or_false("train", train)
    split = load(data).split(seed, test=test)
    m = _row_count(m, split)
    # Those that fail keep their share: failing can depend on the labels.
    delta = DELTA / len(candidates)
    entries, failed = _weigh_all(candidates, split, m, delta, seed, device)
    entries.sort(key=lambda entry: -entry.standing.value)
    gaps = {
        (upper, lower): gap(entries[upper - 1].standing, entries[lower - 1].standing)
        for upper, lower in combinations(range(1, len(entries) + 1), 2)
    }
    rows = []
    with progress("Training (candidates)", len(entries)) as advance:
        for rank, entry in enumerate(entries, 1):
            training = _training(entry, m, seed) if train else None
            rows.append({**_row(entry, rank, gaps), "training": training})
            advance(1)
    task, bound = entries[0].task, entries[0].bound
    data_section = summary.data_section(
        replace(task, split=split, input_shape=split.train.x.shape[1:])
    )
    del data_section["input_shape"]  # each candidate has its own view
    results = {
        "data": data_section,
        "task": summary.task_section(task),
        "baseline": measured("majority_error", bound.majority),
        "m": m,
        "candidates": len(candidates),
        "delta": DELTA,
        "delta_each": delta,
        "trained": train,
        "ranking": rows,
        "pairs": [{"ranks": list(ranks), **_gap(found)} for ranks, found in gaps.items()],
        "failed": failed,
        "run": run_section(seed, command, device),
    }
    commands = [train_command(entry.candidate) for entry in entries] if train_command else []
    findings = [asdict(finding) for finding in comparison_findings(results, commands)]
    return Comparison({**stamp("comparison"), "findings": findings, **results})


def _row_count(m: int | None, split: Split) -> int:
    available = len(split.train)
    wanted = min(DEFAULT_ROWS, max(available, GROUPS)) if m is None else m
    wanted = whole_number("m", wanted, GROUPS, MAX_INPUTS)
    if wanted > available:
        raise InputError(
            f"The comparison needs m = {wanted:,} training rows, but {split.train.name} has only "
            f"{available:,}."
        )
    return wanted


def _weigh_all(
    candidates: Sequence[Candidate], split: Split, m: int, delta: float, seed: int, device: Device
) -> tuple[list[_Entry], list[Section]]:
    entries, failed = [], []
    with progress("Evidence (candidates)", len(candidates)) as advance:
        for candidate in candidates:
            try:
                entries.append(_weigh(candidate, split, m, delta, seed, device))
            except Exception as error:  # the user's code may raise anything
                failed.append({"name": candidate.name, "reason": _reason(error)})
            advance(1)
    if not entries:
        reasons = "".join(f"\n  {row['name']}: {row['reason']}" for row in failed)
        raise InputError(f"Every candidate failed.{reasons}")
    return entries, failed


def _weigh(
    candidate: Candidate, split: Split, m: int, delta: float, seed: int, device: Device
) -> _Entry:
    require_classifier(candidate.model, split.train)
    task = fit_task(candidate.model, split, candidate.init, device)
    bound = bound_error(task, seed, m, delta)
    x, y = task.shaped(task.split.train.x[:m]), task.binary(split.train.y[:m])
    with warnings.catch_warnings(action="ignore"):  # the evidence reports on its own kernel
        kernel = np.asarray(_kernel(task, x, bound, seed))
    evidence = bound.evidence
    standing = Standing(
        evidence.log_evidence.value,
        evidence.log_evidence.stderr or 0.0,
        without_each_group(kernel, y),
        bool(evidence.stable and evidence.converged),
    )
    return _Entry(candidate, task, bound, standing)


def _kernel(task: Task, x: np.ndarray, bound: BoundResult, seed: int) -> Kernel:
    """A kernel of the kind that gave the bound."""
    if bound.evidence.features is None:
        return closed_form_kernel(task.network, x)
    return KernelSampler(task.network, x, seed=seed, max_work=MAX_WORK).kernel()


def _row(entry: _Entry, rank: int, gaps: dict[tuple[int, int], Gap]) -> Section:
    init, bound = entry.candidate.init, summary.bound_section(entry.bound)
    del bound["m"], bound["delta"]  # the same for all
    ties = [ranks for ranks, found in gaps.items() if rank in ranks and not found.distinguishable]
    behind = gaps.get((1, rank))
    return {
        "rank": rank,
        "name": entry.candidate.name,
        "init": init and {key: np.asarray(value).tolist() for key, value in asdict(init).items()},
        "model": summary.model_section(entry.task),
        "bound": {**bound, "monte_carlo": entry.bound.evidence.features is not None},
        "behind_first": behind and _gap(behind),
        "tied_with": sorted(sum(ranks) - rank for ranks in ties),
    }


def _gap(found: Gap) -> Section:
    return {
        "gap": found.value,
        "gap_stderr": found.stderr,
        "margin": found.margin,
        "distinguishable": found.distinguishable,
        "identical": found.identical,
    }


def _training(entry: _Entry, m: int, seed: int) -> Section:
    model, init = entry.task.model, entry.candidate.init
    try:
        run = trial.run_trials(model, entry.task, m, init, seed, full=False).binary
    except Exception as error:  # the evidence is worth keeping
        run = trial.Trial(m, reason=_reason(error))
    section = summary.training_section(trial.Trials(run, run))
    del section["full_task"]
    return section


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{explain(error)}."
