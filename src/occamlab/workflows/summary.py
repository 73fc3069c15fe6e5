"""The audit's results as plain JSON values. docs/formats.md describes the keys."""

import math
from collections.abc import Sequence

from occamlab._core.estimate import Estimate
from occamlab.diagnostics import Propagation
from occamlab.report.results import ComplexityResult, PhaseResult, ScaleCheck, Verdict, ZipfAtSize
from occamlab.workflows import trial
from occamlab.workflows.bounding import DELTA, BoundResult
from occamlab.workflows.phase_finding import scale_flags
from occamlab.workflows.rates import majority_error
from occamlab.workflows.sections import Section, measured
from occamlab.workflows.task import Task


def data_section(task: Task) -> Section:
    train, test = task.split
    graph = train.context.get("graph")
    return {
        "name": train.name,
        "kind": train.kind,
        "rows": len(train) + len(test),
        "train_rows": len(train),
        "test_rows": len(test),
        "features": graph.features.shape[1] if graph else math.prod(task.input_shape),
        "input_shape": list(task.input_shape),
        "classes": len(task.classes),
        "class_names": list(task.classes),
        "target": train.target,
        "scaling": train.scaling,
        "notes": list(train.notes),
    }


def model_section(task: Task) -> Section:
    network = task.network
    return {
        "description": network.description,
        "parameters": network.weights,
        "notes": list(network.notes),
    }


def task_section(task: Task) -> Section:
    first = task.first_positive
    return {"label_0": list(task.classes[:first]), "label_1": list(task.classes[first:])}


def baseline_section(task: Task, bound: BoundResult) -> Section:
    train, test = task.split
    return {
        **measured("majority_error", bound.majority),
        **measured("full_task_majority_error", majority_error(train.y, test.y)),
    }


def prior_section(sizes: Sequence[ZipfAtSize], verdict: Verdict) -> Section:
    headline = next((size for size in reversed(sizes) if size.alpha is not None), sizes[-1])
    return {
        **_size(headline),
        "verdict": verdict.name,
        "verdict_reason": verdict.reason,
        "sizes": [_size(size) | {"subsets": _subsets(size)} for size in sizes],
    }


def _size(size: ZipfAtSize) -> Section:
    return {
        "m": size.m,
        "samples": size.samples,
        "heads": size.heads,
        "path": size.path,
        **measured("zipf_alpha", size.alpha, size.reason),
        **measured("normalization", size.normalization, "there is only one input"),
        **measured("constant_mass", size.constant_mass),
        **measured("unseen_mass", size.unseen_mass),
    }


def _subsets(size: ZipfAtSize) -> list[Section]:
    fits = [curve.fit for curve in size.curves]
    return [
        {**measured("zipf_alpha", fit.alpha, fit.reason), "ranks": fit.ranks and list(fit.ranks)}
        for fit in fits
    ]


def complexity_section(result: ComplexityResult) -> Section:
    envelope, reason = result.envelope, "too few complexities have a function that repeats"
    return {
        "m": result.m,
        "order": result.order,
        "true_labels": result.true_labels,
        **measured("prior_mean", result.prior.mean),
        **measured("random_mean", result.random.mean),
        **measured("envelope_a", envelope.a if envelope else None, reason),
        **measured("envelope_b", envelope.b if envelope else None, reason),
    }


def bound_section(bound: BoundResult) -> Section:
    evidence = bound.evidence
    return {
        "m": bound.m,
        "delta": DELTA,
        **measured("log_evidence", evidence.log_evidence),
        **measured("error", bound.error),
        "informative": bound.informative,
        "kernel": evidence.kernel_method,
        "method": evidence.log_evidence.method,
        "converged": bool(evidence.converged),
        "stable": bool(evidence.stable),
        "noise": float(evidence.noise),
        "conflicts": int(evidence.conflicts),
        "warning": evidence.log_evidence.warning,
        "history": [{"features": size, "log_evidence": value} for size, value in evidence.history],
    }


def training_section(trials: trial.Trials) -> Section:
    return {
        "optimizer": trial.OPTIMIZER,
        "loss": trial.LOSS,
        "batch_size": trial.BATCH_SIZE,
        **_trial(trials.binary),
        "full_task": {**_trial(trials.full), "same_run": trials.full is trials.binary},
    }


def _trial(run: trial.Trial) -> Section:
    return {
        "m": run.m,
        "steps": run.steps,
        "test_rows": run.test_rows,
        **measured("test_error", run.test_error, run.reason),
        "train_error": run.train_error,
        "underfitted": run.underfitted,
    }


def phase_section(result: PhaseResult) -> Section:
    signal, check = result.signal, result.check
    return {
        **({"name": signal.phase} if signal else {"name": None, "name_reason": result.reason}),
        **measured("chi", signal.chi if signal else None, result.reason),
        **measured("growth", signal.growth if signal else None, result.reason),
        "rows": result.rows,
        "draws": result.draws,
        "layers": _layers(signal) if signal else [],
        **({"check": _check(check)} if check else {"check": None, "check_reason": result.reason}),
    }


def _layers(signal: Propagation) -> list[Section]:
    layers: list[Section] = [{"name": name} for name in signal.layers]
    for key in ("correlation", "size", "gradient"):
        values, errors = getattr(signal, key).tolist(), getattr(signal, f"{key}_stderr").tolist()
        for layer, value, error in zip(layers, values, errors, strict=True):
            estimate = Estimate(value, None if math.isnan(error) else error, "")
            reason = "the signal or its gradient is 0, or outside the model's precision"
            layer |= measured(key, None if math.isnan(value) else estimate, reason)
    return layers


def _check(check: ScaleCheck) -> Section:
    return {
        "sigma_w": check.init.sigma_w,
        "sigma_b": check.init.sigma_b,
        "flags": scale_flags(check.init),
        "phase": check.signal.phase,
        "method": check.method,
        "rows": check.rows,
        **measured("before", check.before, "training diverged"),
        **measured("after", check.after),
        "helps": check.helps,
    }
