"""The posterior report: what training finds, against the NNGP posterior and the NTK."""

from dataclasses import asdict
from typing import Any

import numpy as np

from occamlab._core.arguments import seed_number, whole_number
from occamlab._core.errors import InputError
from occamlab._core.formats import stamp
from occamlab.counts.agreement import Agreement, compare_counts
from occamlab.counts.running.pool import AnyExecutor
from occamlab.gp.problem import MAX_INPUTS
from occamlab.models import Gaussian
from occamlab.models.running.devices import Device
from occamlab.report.reports import PosteriorReport
from occamlab.training.ensembles.sampling import MAX_RUNS
from occamlab.workflows import summary
from occamlab.workflows.posterior.limits import FEWEST_RUNS, Learned, Problem, Training, other_seed
from occamlab.workflows.posterior_findings import posterior_findings
from occamlab.workflows.sections import Section, measured, run_section
from occamlab.workflows.task import classifier_data, fit_task

DEFAULT_ROWS, DEFAULT_TEST_ROWS, MAX_TEST_ROWS = 200, 100, 1000
PROCESS_SAMPLES = 100_000
_FUNCTIONS_KEPT = 300
_MEASURES = ("slope", "boundary", "rank_correlation", "rank_noise_floor", "total_variation")


def compare_posteriors(
    model: Any,
    data: Any,
    *,
    test: Any,
    init: Gaussian | None,
    m: int | None,
    test_size: int | None,
    runs: int,
    training: Training,
    seed: int,
    command: str,
    executor: AnyExecutor | None = None,
    device: Device = None,
) -> PosteriorReport:
    seed, runs = seed_number(seed), whole_number("runs", runs, FEWEST_RUNS, MAX_RUNS)
    train, held_out = split = classifier_data(model, data).split(seed, test=test)
    test_size = _rows("test_size", test_size, DEFAULT_TEST_ROWS, MAX_TEST_ROWS, len(held_out))
    m = _rows("m", m, DEFAULT_ROWS, MAX_INPUTS - test_size, len(train))
    batch_size = training.recipe(m).batch_size
    task = fit_task(model, split, init, device)
    train, held_out = task.split
    # An official test set may be sorted by class.
    rows = np.random.default_rng(seed).permutation(len(held_out))[:test_size]
    x = task.shaped(np.concatenate([train.x[:m], held_out.x[rows]]))
    y = task.binary(np.concatenate([train.y[:m], held_out.y[rows]]))
    problem = Problem(task.network, x, y, m, executor)

    nngp, ntk = problem.kernel(seed), problem.kernel(seed, tangent=True)
    samples = max(PROCESS_SAMPLES, runs)
    limits = {
        "nngp": problem.bayes(nngp, samples, other_seed(seed, 1)),
        "ntk": problem.flow(ntk, nngp, samples, other_seed(seed, 2)),
    }
    trained, ensemble = problem.train(training, runs, seed)
    results = {
        "data": summary.data_section(task),
        "model": summary.model_section(task),
        "task": summary.task_section(task),
        "m": m,
        "test_rows": rows.tolist(),
        "test_labels": y[m:].tolist(),
        "training": {
            **asdict(training),
            "batch_size": batch_size,
            "runs": runs,
            "unfitted": ensemble.unfitted,
            "diverged": ensemble.diverged,
            "unconverged": ensemble.unconverged,
            "median_steps": float(np.median(ensemble.steps)),
            "warning": ensemble.warning,
        },
        "samplers": {name: _sampler(one) for name, one in {"trained": trained, **limits}.items()},
        "against": {
            name: _agreement(compare_counts(trained.counts, limit.counts, seed=seed))
            for name, limit in limits.items()
        },
        "run": run_section(seed, command, task.network.device),
    }
    findings = [asdict(finding) for finding in posterior_findings(results)]
    return PosteriorReport({**stamp("posterior"), "findings": findings, **results})


def _rows(name: str, given: int | None, default: int, limit: int, available: int) -> int:
    wanted = min(default, available) if given is None else whole_number(name, given, 1, limit)
    if wanted > available:
        raise InputError(f"{name} is {wanted:,}, but the data has only {available:,} such rows.")
    return wanted


def _sampler(learned: Learned) -> Section:
    counts = learned.counts
    ((function, drawn),) = counts.most_common(1)
    return {
        "method": learned.method,
        "samples": counts.total,
        "distinct": counts.distinct,
        **measured("test_error", learned.error),
        "vote_error": float((learned.wrong > 0.5).mean()),
        "commonest": function,
        "commonest_share": drawn / counts.total,
        "wrong": learned.wrong.tolist(),
    }


def _agreement(found: Agreement) -> Section:
    section: Section = {"intercept": found.intercept, "warnings": []}
    for name in _MEASURES:
        estimate = getattr(found, name)
        section |= measured(name, estimate, found.reasons.get(name))
        if estimate and estimate.warning:
            section["warnings"].append(f"{name.replace('_', ' ').capitalize()}: {estimate.warning}")
    columns = found.functions, found.probabilities.T, found.ranks.T
    section["functions"] = [
        {"labels": "".join(map(str, labels)), "probabilities": p.tolist(), "ranks": ranks.tolist()}
        for labels, p, ranks in zip(*(column[:_FUNCTIONS_KEPT] for column in columns), strict=True)
    ]
    return section
