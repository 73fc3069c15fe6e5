"""`occamlab audit`."""

from pathlib import Path
from typing import Annotated

import typer

from occamlab.cli import flags, shared
from occamlab.report.result_files import AUDIT

Trainer = Annotated[
    str | None,
    typer.Option(
        metavar="FILE.py:FUNCTION",
        help="Your own training code, a function of (module, x, y), in place of the short run.",
    ),
]


def audit(
    context: typer.Context,
    data: flags.Data = "digits",
    model: flags.Model = None,
    target: flags.Target = None,
    task: flags.Task = None,
    text: flags.Text = None,
    max_tokens: flags.MaxTokens = None,
    image_size: flags.ImageSize = None,
    test: flags.Test = None,
    group: flags.Group = None,
    time: flags.Time = None,
    sigma_w: flags.SigmaW = None,
    sigma_b: flags.SigmaB = None,
    trainer: Trainer = None,
    checkpoint: flags.Checkpoint = None,
    mean: flags.Mean = None,
    std: flags.Std = None,
    effort: flags.Effort = "standard",
    seed: flags.Seed = 0,
    device: flags.Device = None,
    out: flags.Out = Path("occamlab-audit"),
    json: flags.Json = False,
) -> None:
    """Audit a model on a data set, and write report.html and summary.json."""
    with shared.working_for(out, AUDIT):
        if checkpoint is None:
            shared.require_checkpoint(mean=mean, std=std)
        rows = shared.source(context)
        from occamlab.workflows.audit.auditing import audit_problem, audit_report

        problem = audit_problem(
            model,
            rows,
            init=shared.initialization(sigma_w, sigma_b),
            standardize=shared.standardization(mean, std),
            **shared.options(context),
        )
        report = audit_report(problem, shared.repeating_command(context))
    shared.show(report, out, json)
