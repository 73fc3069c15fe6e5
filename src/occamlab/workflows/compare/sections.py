"""A comparison's sections: its ranking, how to read that, and each candidate's details."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from occamlab._core.estimate import percent
from occamlab.report.ranking import ranking_figure, ranking_table
from occamlab.report.section import Block, Notes, Plot, Section, Summary
from occamlab.workflows import inputs
from occamlab.workflows.bounding import DELTA
from occamlab.workflows.compare.candidates import Candidate
from occamlab.workflows.compare.findings import comparison_findings
from occamlab.workflows.compare.gaps import Gap
from occamlab.workflows.compare.weighing import Contest, Weighed
from occamlab.workflows.summaries import measured
from occamlab.workflows.trial import OPTIMIZER, RECIPE


def ranking(
    contest: Contest, data: Summary, train_command: Callable[[Candidate], str] | None
) -> Section:
    first, count = contest.ranking[0], len(contest.ranking) + len(contest.failed)
    summary = {
        "baseline": measured("majority_error", first.bound.majority),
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
    body: list[Block] = [
        f"Each has one output, the same two-class task and the same {first.bound.m:,} training "
        "rows. The weights are drawn afresh: this ranks architectures and their initialisations, "
        "not saved models. ± is one standard error.",
        ranking_table(summary),
        *(f"Failed: {row['name']}: {row['reason']}" for row in contest.failed),
        Plot(
            lambda: ranking_figure(summary),
            "For each candidate, the gap in evidence to the first, and its errors",
        ),
    ]
    return Section("", summary, comparison_findings(summary | {"data": data}, commands), body)


def guide(contest: Contest) -> Section:
    body = [
        "ln P is the evidence: the log probability that a freshly initialised network gives the "
        "training rows their labels. Higher is better. A gap's error says how much other rows and "
        "other draws would move it. Two candidates tie if their gap is under two nats or its 95% "
        "interval includes zero, or if either evidence did not settle. Each pair is tested on its "
        "own, so about one pair of equals in twenty is told apart.",
        f"The bounds share δ = {DELTA} among the candidates, so picking the best is paid for. They "
        "come from a theorem about a Bayesian learner with exact evidence. For a finite network "
        "trained by gradients they are approximate upper bounds, often several times the real "
        "error, and no forecast. Above the majority class's error, "
        f"{percent(contest.ranking[0].bound.majority)}, they are uninformative.",
    ]
    return Section("Reading the table", body=body)


def candidates(contest: Contest) -> Section:
    notes = [_details(entry, rank) for rank, entry in enumerate(contest.ranking, 1)]
    return Section("The candidates", body=notes)


def _row(entry: Weighed, rank: int, contest: Contest) -> Summary:
    init, gaps = entry.candidate.init, contest.gaps
    ties = [ranks for ranks, found in gaps.items() if rank in ranks and not found.distinguishable]
    return {
        "rank": rank,
        "name": entry.candidate.name,
        "init": init and {key: np.asarray(value).tolist() for key, value in asdict(init).items()},
        "model": inputs.model_summary(entry.problem),
        "bound": {**entry.bound.summary, "monte_carlo": entry.bound.evidence.features is not None},
        "behind_first": _gap(gaps[1, rank]) if rank > 1 else None,
        "tied_with": sorted(sum(ranks) - rank for ranks in ties),
        "training": entry.trial and RECIPE | entry.trial.summary,
    }


def _gap(found: Gap) -> Summary:
    summary = asdict(found)
    return {"gap": summary.pop("value"), "gap_stderr": summary.pop("stderr"), **summary}


def _details(entry: Weighed, rank: int) -> Notes:
    network, evidence, trial = entry.problem.network, entry.bound.evidence, entry.trial
    found, training = evidence.log_evidence, f"Not trained. {trial.reason}" if trial else None
    if trial and trial.test_error:
        training = (
            f"After {trial.steps:,} steps of {OPTIMIZER}, the training error is "
            f"{trial.train_error:.1%}, and the error on {trial.test_rows:,} test rows is "
            f"{percent(trial.test_error)}."
        )
    weighed = f"ln P = {found}. Kernel: {evidence.kernel_method}. Method: {found.method}."
    lines = [network.description, weighed, found.warning, training, *network.notes]
    return Notes(lines, f"#{rank} {entry.candidate.name}")
