"""The audit: from a model and data to a report."""

import os
from dataclasses import asdict
from typing import Any

from occamlab._core.arguments import seed_number
from occamlab._core.formats import stamp
from occamlab.models import Gaussian
from occamlab.models.running.devices import CPU, Device, checked_device
from occamlab.report import plots
from occamlab.report.reports import AuditReport
from occamlab.report.spectra import spectrum_plot
from occamlab.workflows import findings, summary
from occamlab.workflows.bounding import bound_error
from occamlab.workflows.feature_findings import features_finding, features_section
from occamlab.workflows.feature_survey import survey_trial
from occamlab.workflows.graph_audit import qualified_bound
from occamlab.workflows.phase_finding import phase_finding, scale_advice
from occamlab.workflows.phase_survey import survey_phase
from occamlab.workflows.prior_survey import survey_prior
from occamlab.workflows.rank_findings import ranks_findings, ranks_section
from occamlab.workflows.saved_model import Standardization, audit_checkpoint, open_checkpoint
from occamlab.workflows.sections import run_section, spelled
from occamlab.workflows.task import classifier_data, fit_task
from occamlab.workflows.trial import run_trials
from occamlab.workflows.verdict import zipf_verdict


def audit(
    model: Any,
    data: Any,
    *,
    test: Any = None,
    init: Gaussian | None = None,
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    device: Device = "cpu",
) -> AuditReport:
    """Measure which functions the model favours on this data, bound its test error, and train it.

    The weights are drawn afresh, so the audit describes the architecture and its initialisation,
    not the weights that the model holds. The model and the global random state are left as they
    were. On one machine, one seed gives one report.

    Args:
        model: An `nn.Module`, a function that builds one, or a name such as "mlp:depth=2".
            None is the data's default model.
        data: A `Dataset`, an `(x, y)` pair, or anything else that `data.load` takes.
        test: Held-out data. By default, the official test set or a random fifth.
        init: A `Gaussian`, or None for the model's own initialisation.
        seed: Fixes the split, the subsets of inputs, every draw and the training runs.
        checkpoint: A file of the model's trained weights. The section on features then describes
            those, in place of the audit's own short run.
        device: Where networks are run and trained, such as "cuda".
    """
    arguments = [spelled(model, "model"), spelled(data, "data")]
    if test is not None:
        arguments.append(f"test={spelled(test, 'test')}")
    if init is not None:
        arguments.append(f"init=occamlab.{init!r}")
    if checkpoint is not None:
        arguments.append(f"checkpoint={spelled(checkpoint, 'checkpoint')}")
    if checked_device(device) != CPU:
        arguments.append(f"device={str(device)!r}")
    command = f"occamlab.audit({', '.join(arguments)}, seed={seed})"
    return run_audit(
        model,
        data,
        test=test,
        init=init,
        seed=seed,
        command=command,
        checkpoint=checkpoint,
        device=device,
    )


def run_audit(
    model: Any,
    data: Any,
    *,
    test: Any,
    init: Gaussian | None,
    seed: int,
    command: str,
    checkpoint: Any = None,
    standardize: Standardization | None = None,
    device: Device = None,
) -> AuditReport:
    """`audit`, with the command that the report gives for repeating it."""
    seed, device = seed_number(seed), checked_device(device)
    data, features = classifier_data(model, data), None
    if checkpoint is not None:  # first, so that a file which does not fit costs no wait
        saved = open_checkpoint(
            model, data, checkpoint, test=test, standardize=standardize, seed=seed, device=device
        )
        features = audit_checkpoint(saved, init, seed)
        del saved
    task = fit_task(model, data.split(seed, test=test), init, device)
    bound = bound_error(task, seed)
    trials = run_trials(task.model, task, bound.m, init, seed)
    features = features or survey_trial(task, trials, seed)
    phase = survey_phase(task.model, task, bound.m, seed)
    prior = survey_prior(task, seed)
    verdict = zipf_verdict(prior.sizes)
    statements = [
        qualified_bound(findings.bound_finding(bound, trials.binary, len(task.classes)), data),
        findings.training_finding(trials, bound, len(task.classes)),
        features_finding(features, head_only=task.split.train.kind == "features"),
        phase_finding(phase),
        findings.prior_finding(prior.sizes, verdict, scale_advice(phase)),
        *ranks_findings(prior.kernel_ranks),
        findings.complexity_finding(prior.complexity, scale_advice(phase)),
    ]
    sections = {
        **stamp("audit"),
        "findings": [asdict(finding) for finding in statements],
        "data": summary.data_section(task),
        "model": summary.model_section(task),
        "task": summary.task_section(task),
        "baseline": summary.baseline_section(task, bound),
        "bound": summary.bound_section(bound),
        "training": summary.training_section(trials),
        "features": features_section(features),
        "phase": summary.phase_section(phase),
        "prior": summary.prior_section(prior.sizes, verdict),
        "ranks": ranks_section(prior.kernel_ranks),
        "complexity": summary.complexity_section(prior.complexity),
        "run": run_section(seed, command, device),
    }
    figures = {
        "errors": plots.errors(bound.error, trials.binary.test_error, bound.majority),
        "ranks": plots.ranks(prior.sizes),
        "complexity": plots.complexity(prior.complexity),
    }
    if not isinstance(prior.kernel_ranks, str):
        figures["all_ranks"] = plots.all_ranks(prior.kernel_ranks, prior.sizes[-1])
    if phase.signal:
        figures["phase"] = plots.phase(phase.signal, phase.check)
    if features.after:
        figures["features"] = spectrum_plot(features.after, features.before)
    return AuditReport(sections, figures)
