"""The comparison: from several models and one data set to a ranking by evidence."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from occamlab._core.arguments import seed_number, true_or_false, whole_number
from occamlab._core.errors import InputError
from occamlab.data import Dataset, Split
from occamlab.gp.matrices import MAX_INPUTS
from occamlab.kernels.network_kernel import distinct_rows
from occamlab.models import Gaussian
from occamlab.models.running.devices import CPU, Device, checked_device
from occamlab.report.reports import Report
from occamlab.report.result_files import COMPARISON
from occamlab.report.section import Section
from occamlab.workflows import inputs
from occamlab.workflows.baselines import linear_baseline
from occamlab.workflows.compare import sections
from occamlab.workflows.compare.candidates import Candidate, list_candidates
from occamlab.workflows.compare.gaps import GROUPS
from occamlab.workflows.compare.weighing import weigh
from occamlab.workflows.effort import Effort, checked_effort
from occamlab.workflows.problem import Problem
from occamlab.workflows.splits import require_classifier, sampled_split, takes_any_size
from occamlab.workflows.summaries import python_call, run_summary
from occamlab.workflows.trainer import UserTrainer

_SAMPLED_ROWS = 2500  # of a source that is read row by row, unless m needs more


def compare(
    models: Any,
    data: Any,
    *,
    test: Any = None,
    init: Gaussian | Sequence[Gaussian | None] | None = None,
    m: int | None = None,
    train: bool = False,
    trainer: Any = None,
    group: Any = None,
    time: Any = None,
    effort: Effort | str = "standard",
    seed: int = 0,
    device: Device = "cpu",
) -> Report:
    """Rank models and initial scales by their evidence for the same labels, without training.

    The evidence is ln P, the log probability that a freshly initialised network gives m training
    rows their labels. Each of the n candidates also gets the bound

        error <= 1 - exp(-(-ln P + ln(2mn / delta)) / (m - 1)),      delta = 0.01,

    which is that of Valle-Pérez, Camargo and Louis (arXiv:1805.08522) at delta / n, so that it
    still holds for the one picked. A regression is ranked by `gp.regression_evidence`, and has no
    bound. A candidate that fails is listed with its reason.

    Args:
        models: A list of what `audit` takes as a model, or a dictionary of these by name.
        data: A `Dataset`, an `(x, y)` pair, or anything else that `audit` takes.
        test: Held-out data. By default, the official test set or a random fifth.
        init: A `Gaussian`, None for each model's own, or a list of these to try on every model.
        m: The training rows, from 10 to 10,000. By default as `effort` has it, or else all.
        train: Also train each candidate on those rows, and measure its test error.
        trainer: Your own training code for that, as in `audit`. It implies `train`.
        group: A column, or a value for each row. One group's rows stay on one side of the split.
        time: A column, or a value for each row. The latest rows are the test set.
        effort: "quick", "standard" or "thorough": 200, 500 or 1,500 rows, and the runs' length.
        seed: Fixes the split, every draw and the training runs.
        device: Where networks are run and trained, such as "cuda".

    >>> result = compare(["mlp:depth=12", "mlp:depth=1"], "digits", m=100)
    >>> [row["name"] for row in result.summary["ranking"]]
    ['mlp:depth=1', 'mlp:depth=12']
    """
    rows: dict[str, Any] = {"test": test, "group": group, "time": time}
    options: dict[str, Any] = {"m": m, "train": train, "trainer": trainer, "effort": effort}
    options |= {"seed": seed, "device": None if checked_device(device) == CPU else str(device)}
    command = python_call("compare", {"models": models, "data": data}, init=init, **rows, **options)
    candidates = list_candidates(models, init)
    split = shared_split([one.model for one in candidates], data, m=m, seed=seed, **rows)
    return comparison_report(candidates, split, command, **options)


def shared_split(
    models: Sequence[Any], data: Any, *, m: int | None, seed: int, test: Any = None, **reading: Any
) -> Split[Dataset]:
    """The rows for all the models. One of the user's own sets the size of a folder's images."""
    own = next((model for model in models if not takes_any_size(model)), None)
    most_rows = _SAMPLED_ROWS + (0 if m is None else 2 * whole_number("m", m, GROUPS, MAX_INPUTS))
    return sampled_split(own, data, test, seed, most_rows=most_rows, **reading)


def comparison_report(
    candidates: Sequence[Candidate],
    split: Split[Dataset],
    command: str,
    train_command: Callable[[Candidate], str] | None = None,
    *,
    m: int | None,
    train: bool,
    trainer: Any = None,
    effort: Effort | str,
    seed: int,
    device: Device,
) -> Report:
    """`compare`, with the commands that the page gives to repeat it and to train a candidate."""
    seed, device, chosen = seed_number(seed), checked_device(device), checked_effort(effort)
    trainer = None if trainer is None else UserTrainer.of(trainer)
    train, m = true_or_false("train", train) or bool(trainer), _row_count(m, split, chosen)

    def prepare(one: Candidate) -> Problem:
        require_classifier(one.model, split.train)
        settings: dict[str, Any] = {"seed": seed, "device": device, "trainer": trainer}
        return Problem.prepare(one.model, split, init=one.init, effort=chosen, **settings)

    contest = weigh(candidates, prepare, m, _weighed_rows(split.train, m), train)
    first, linear = contest.ranking[0].problem, None
    if train or split.train.targets:
        same_rows = Split(split.train.subset(np.arange(m)), split.test)
        linear = linear_baseline(same_rows, first.task, seed)
    # Of the data as it came, since each candidate has its own view.
    data, task = inputs.data_summary(split), {"name": first.task.name}
    parts = [
        sections.ranking(contest, linear, data, train_command),
        sections.guide(contest),
        sections.candidates(contest),
        Section(
            "How the data was read",
            {"data": data, "task": task},
            body=inputs.data_blocks(data, task),
        ),
    ]
    run = run_summary(seed, device, command=command, effort=chosen.name)
    return Report(COMPARISON, f"{len(candidates)} candidates on {data['name']}", parts, run)


def _weighed_rows(train: Dataset, m: int) -> np.ndarray:
    """A regression's repeats go before any model reads them: all densities must be of one list."""
    if not train.targets:
        return np.arange(m)
    rows = distinct_rows(train.x[:m], train.y[:m])
    if len(rows) < GROUPS:
        raise InputError(
            f"The comparison needs {GROUPS} different training rows, but the {m:,} that it took "
            f"from {train.name} hold only {len(rows)}."
        )
    return rows


def _row_count(m: int | None, split: Split, effort: Effort) -> int:
    available = len(split.train)
    wanted = min(effort.compared_rows, max(available, GROUPS)) if m is None else m
    wanted = whole_number("m", wanted, GROUPS, MAX_INPUTS)
    if wanted > available:
        raise InputError(
            f"The comparison needs m = {wanted:,} training rows, but {split.train.name} has only "
            f"{available:,}."
        )
    return wanted
