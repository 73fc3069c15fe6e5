"""`occamlab audit`."""

from pathlib import Path

from occamlab.cli import shared
from occamlab.text import printable


def audit(
    data: shared.Data = "digits",
    model: shared.Model = "mlp",
    target: shared.Target = None,
    test: shared.Test = None,
    sigma_w: shared.SigmaW = None,
    sigma_b: shared.SigmaB = None,
    seed: shared.Seed = 0,
    out: shared.Out = Path("occamlab-audit"),
    json: shared.Json = False,
) -> None:
    """Audit a model on a data set, and write report.html and summary.json."""
    command = shared.command_line(
        "audit",
        data,
        model=model,
        target=target,
        test=test,
        sigma_w=sigma_w,
        sigma_b=sigma_b,
        seed=seed,
    )
    with shared.working_for(out):
        from occamlab.data import load

        if model.strip().lower().startswith("transformer"):  # before a text fails as a table
            from occamlab.workflows.auditing import require_classifier

            require_classifier(model)
        dataset = load(data, target=target)  # first, so that a bad file need not wait for torch
        from occamlab.workflows.auditing import run_audit

        init = shared.initialization(sigma_w, sigma_b)
        report = run_audit(model, dataset, test=test, init=init, seed=seed, command=command)
    page = report.save(out)

    from rich.console import Console

    from occamlab.report.page import as_json
    from occamlab.report.terminal import audit_text

    if json:
        print(as_json(report.summary), end="")
    else:
        Console().print(audit_text(report.summary))
        print(f"\nReport: {printable(str(page.resolve()))}")
