"""`occamlab audit`."""

from pathlib import Path

from occamlab.cli import flags, shared
from occamlab.report.result_files import AUDIT


def audit(
    data: flags.Data = "digits",
    model: flags.Model = None,
    target: flags.Target = None,
    text: flags.Text = None,
    max_tokens: flags.MaxTokens = None,
    test: flags.Test = None,
    sigma_w: flags.SigmaW = None,
    sigma_b: flags.SigmaB = None,
    checkpoint: flags.Checkpoint = None,
    mean: flags.Mean = None,
    std: flags.Std = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    out: flags.Out = Path("occamlab-audit"),
    json: flags.Json = False,
) -> None:
    """Audit a model on a data set, and write report.html and summary.json."""
    command = shared.command_line(
        "audit",
        data,
        model=model,
        target=target,
        text=text,
        max_tokens=max_tokens,
        test=test,
        sigma_w=sigma_w,
        sigma_b=sigma_b,
        checkpoint=checkpoint,
        mean=mean,
        std=std,
        seed=seed,
        device=device,
    )
    with shared.working_for(out, AUDIT):
        if checkpoint is None:
            shared.require_checkpoint(mean=mean, std=std)
        from occamlab.data.readers.text import is_text_file

        # Before a text fails as a table.
        if is_text_file(data) and model and model.strip().lower().startswith("transformer"):
            from occamlab.workflows.task import require_classifier

            require_classifier(model)
        # First, so that a bad file need not wait for torch.
        dataset = shared.dataset(data, target, text, max_tokens)
        from occamlab.workflows.audit.auditing import run_audit

        init = shared.initialization(sigma_w, sigma_b)
        report = run_audit(
            model,
            dataset,
            test=test,
            init=init,
            seed=seed,
            device=device,
            command=command,
            checkpoint=checkpoint,
            standardize=shared.standardization(mean, std),
        )
    shared.show(report, out, json)
