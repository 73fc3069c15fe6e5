"""A comparison's sections: its ranking, how to read that, and each candidate's details."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from occamlab.report.ranking import ranking_figure, ranking_table, setting
from occamlab.report.section import Block, Notes, Plot, Section, Summary
from occamlab.workflows import inputs
from occamlab.workflows.baselines import LinearBaseline
from occamlab.workflows.bounding import DELTA
from occamlab.workflows.compare.candidates import Candidate
from occamlab.workflows.compare.findings import comparison_findings
from occamlab.workflows.compare.gaps import SHARE_OF_MANY_CLASSES, Gap
from occamlab.workflows.compare.weighing import Contest, Weighed
from occamlab.workflows.summaries import measured
from occamlab.workflows.trial import OPTIMIZER, recipe

_NO_BOUND = "the bound needs classes"
_NO_LINEAR = "nothing was trained, or a linear model does not suit these inputs"


def ranking(
    contest: Contest,
    linear: LinearBaseline | None,
    data: Summary,
    train_command: Callable[[Candidate], str] | None,
) -> Section:
    first, count = contest.ranking[0], len(contest.ranking) + len(contest.failed)
    summary = {
        "baseline": {
            **measured("mean_error" if data["targets"] else "majority_error", first.bound.majority),
            **measured("linear_error", linear.error if linear else None, _NO_LINEAR),
            "linear_model": linear.name if linear else None,
        },
        "m": first.bound.m,
        "candidates": count,
        "delta": DELTA,
        "delta_each": DELTA / count,
        "trained": first.trial is not None,
        "ranking": [_row(entry, rank, contest) for rank, entry in enumerate(contest.ranking, 1)],
        "pairs": [{"ranks": list(ranks), **_gap(found)} for ranks, found in contest.gaps.items()],
        "failed": contest.failed,
    }
    commands = [train_command(each.candidate) for each in contest.ranking] if train_command else []
    results = summary | {"data": data}
    body: list[Block] = [
        f"{setting(results)} The weights are drawn afresh: this ranks architectures and their "
        "initialisations, not saved models. ± is one standard error.",
        ranking_table(results),
        *(f"Failed: {row['name']}: {row['reason']}" for row in contest.failed),
        Plot(
            lambda: ranking_figure(results),
            "For each candidate, the gap in evidence to the first, and any errors",
        ),
    ]
    return Section("", summary, comparison_findings(results, commands), body)


def guide(contest: Contest) -> Section:
    first = contest.ranking[0]
    train = first.problem.split.train
    meaning = (
        "the log density of the training targets, in their own unit, under a Gaussian process "
        "with the network's kernel and a fitted mean, scale and noise. Repeated rows count once"
        if train.targets
        else "the log probability that a freshly initialised network gives the training rows "
        "their labels"
    )
    least = f"two nats{f' or {SHARE_OF_MANY_CLASSES:.0%} of ln P' * (len(train.classes) > 2)}"
    body = [
        f"ln P is the evidence: {meaning}. Higher is better. A gap's error says how much other "
        f"rows and other draws would move it. Two candidates tie if their gap is under {least}, "
        "if its 95% interval includes zero, or if either evidence did not settle. Each pair is "
        "tested on its own, so about one pair of equals in twenty is told apart."
    ]
    if not train.targets:
        body.append(
            f"The bounds share δ = {DELTA} among the candidates, so picking the best is paid for. "
            "They come from a theorem about a Bayesian learner with exact evidence. For a finite "
            "network trained by gradients they are approximate upper bounds, often several times "
            "the real error, and no forecast. Above the majority class's error, "
            f"{first.problem.task.show(first.bound.majority)}, they are uninformative."
        )
    return Section("Reading the table", body=body)


def candidates(contest: Contest) -> Section:
    notes = [_details(entry, rank) for rank, entry in enumerate(contest.ranking, 1)]
    return Section("The candidates", body=notes)


def _row(entry: Weighed, rank: int, contest: Contest) -> Summary:
    init, gaps = entry.candidate.init, contest.gaps
    ties = [ranks for ranks, found in gaps.items() if rank in ranks and not found.distinguishable]
    bound = {**entry.bound.summary, "monte_carlo": entry.bound.evidence.features is not None}
    if entry.problem.split.train.targets:
        bound |= {**measured("error", None, _NO_BOUND), "informative": None}
    return {
        "rank": rank,
        "name": entry.candidate.name,
        "init": init and {key: np.asarray(value).tolist() for key, value in asdict(init).items()},
        "model": inputs.model_summary(entry.problem),
        "bound": bound,
        "behind_first": _gap(gaps[1, rank]) if rank > 1 else None,
        "tied_with": sorted(sum(ranks) - rank for ranks in ties),
        "training": entry.trial and recipe(entry.problem) | entry.trial.summary,
    }


def _gap(found: Gap) -> Summary:
    summary = asdict(found)
    return {"gap": summary.pop("value"), "gap_stderr": summary.pop("stderr"), **summary}


def _details(entry: Weighed, rank: int) -> Notes:
    problem, evidence, trial = entry.problem, entry.bound.evidence, entry.trial
    found, training = evidence.log_evidence, f"Not trained. {trial.reason}" if trial else None
    network, show = problem.full_network, problem.task.show
    if trial and trial.test_error and trial.train_error is not None:
        run = problem.trainer.name if problem.trainer else f"{trial.steps:,} steps of {OPTIMIZER}"
        training = (
            f"After {run}, the training error is {show(trial.train_error)}, and the error on "
            f"{trial.test_rows:,} test rows is {show(trial.test_error)}."
        )
    weighed = f"ln P = {found}. Kernel: {evidence.kernel_method}. Method: {found.method}."
    lines = [network.description, weighed, found.warning, training, *network.notes]
    return Notes(lines, f"#{rank} {entry.candidate.name}")
