"""The comparison: from several models and one data set to a ranking by evidence."""

from collections.abc import Callable, Sequence
from typing import Any

from occamlab._core.arguments import seed_number, true_or_false, whole_number
from occamlab._core.errors import InputError
from occamlab.data import Split, load
from occamlab.gp.matrices import MAX_INPUTS
from occamlab.models import Gaussian
from occamlab.models.running.devices import CPU, Device, checked_device
from occamlab.report.reports import Report
from occamlab.report.result_files import COMPARISON
from occamlab.report.section import Section
from occamlab.workflows import inputs
from occamlab.workflows.compare import sections
from occamlab.workflows.compare.candidates import Candidate, list_candidates
from occamlab.workflows.compare.gaps import GROUPS
from occamlab.workflows.compare.weighing import weigh
from occamlab.workflows.effort import Effort, checked_effort
from occamlab.workflows.problem import Problem
from occamlab.workflows.splits import require_classifier
from occamlab.workflows.summaries import python_call, run_summary


def compare(
    models: Any,
    data: Any,
    *,
    test: Any = None,
    init: Gaussian | Sequence[Gaussian | None] | None = None,
    m: int | None = None,
    train: bool = False,
    effort: Effort | str = "standard",
    seed: int = 0,
    device: Device = "cpu",
) -> Report:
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
        m: The training rows, from 10 to 10,000. By default as `effort` has it, or else all.
        train: Also train each candidate on those rows, and measure its test error.
        effort: "quick", "standard" or "thorough": 200, 500 or 1,500 rows, and the runs' length.
        seed: Fixes the split, every draw and the training runs.
        device: Where networks are run and trained, such as "cuda".

    >>> result = compare(["perceptron", "mlp:depth=1"], "digits", m=200)
    >>> [row["name"] for row in result.summary["ranking"]]
    ['mlp:depth=1', 'perceptron']
    """
    options: dict[str, Any] = {"test": test, "m": m, "train": train, "effort": effort, "seed": seed}
    options["device"] = None if checked_device(device) == CPU else str(device)
    command = python_call("compare", {"models": models, "data": data}, init=init, **options)
    return comparison_report(list_candidates(models, init), data, command, **options)


def comparison_report(
    candidates: Sequence[Candidate],
    data: Any,
    command: str,
    train_command: Callable[[Candidate], str] | None = None,
    *,
    test: Any,
    m: int | None,
    train: bool,
    effort: Effort | str,
    seed: int,
    device: Device,
) -> Report:
    """`compare`, with the commands that the page gives to repeat it and to train a candidate."""
    seed, device, chosen = seed_number(seed), checked_device(device), checked_effort(effort)
    train = true_or_false("train", train)
    split = load(data).split(seed, test=test)

    def prepare(one: Candidate) -> Problem:
        require_classifier(one.model, split.train)
        return Problem.prepare(
            one.model, split, init=one.init, seed=seed, device=device, effort=chosen
        )

    contest = weigh(candidates, prepare, _row_count(m, split, chosen), train)
    # Of the data as it came, since each candidate has its own view.
    data, task = inputs.data_summary(split), inputs.task_summary(contest.ranking[0].problem)
    parts = [
        sections.ranking(contest, data, train_command),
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
