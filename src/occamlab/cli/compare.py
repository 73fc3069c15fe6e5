"""`occamlab compare`."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Annotated

import typer

from occamlab.cli import flags, shared
from occamlab.report.result_files import COMPARISON

_UNSET: Sequence[float | None] = [None]

Models = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME|FILE.py:FUNCTION",
        help="A candidate, as in the audit; give it once for each. Default: as in the audit.",
    ),
]
SigmasW = Annotated[
    list[float] | None,
    typer.Option(
        metavar="S",
        help="Draw weights from N(0, S^2 / fan_in). Repeat it to try every model at every scale.",
    ),
]
SigmasB = Annotated[
    list[float] | None,
    typer.Option(metavar="S", help="Draw biases from N(0, S^2). It can be repeated too."),
]
Rows = Annotated[
    int | None,
    typer.Option("--m", metavar="N", help="Training rows for every candidate. Default: by effort."),
]
Train = Annotated[
    bool, typer.Option("--train", help="Also train each on those rows, and measure its error.")
]


def compare(
    context: typer.Context,
    data: flags.Data = "digits",
    model: Models = None,
    sigma_w: SigmasW = None,
    sigma_b: SigmasB = None,
    target: flags.Target = None,
    task: flags.Task = None,
    text: flags.Text = None,
    max_tokens: flags.MaxTokens = None,
    image_size: flags.ImageSize = None,
    test: flags.Test = None,
    group: flags.Group = None,
    time: flags.Time = None,
    m: Rows = None,
    train: Train = False,
    trainer: flags.Trainer = None,
    effort: flags.Effort = "standard",
    seed: flags.Seed = 0,
    device: flags.Device = None,
    out: flags.Out = Path("occamlab-compare"),
    json: flags.Json = False,
) -> None:
    """Rank models and initial scales by evidence, without training."""
    with shared.working_for(out, COMPARISON):
        source = shared.source(context)
        from occamlab.workflows.compare.candidates import Candidate, list_candidates
        from occamlab.workflows.compare.comparing import comparison_report, shared_split

        def train_command(candidate: Candidate) -> str:
            scales = asdict(candidate.init) if candidate.init else {}
            reading = {**shared.loading(context), "image_size": image_size, "test": test}
            options = {"model": candidate.model, **scales, **reading, "seed": seed or None}
            return shared.local_command_line("train", data, **options, device=device)

        scales = product(sigma_w or _UNSET, sigma_b or _UNSET)
        inits = [shared.initialization(weight, bias) for weight, bias in scales]
        split = shared_split(model or [], source, m=m, seed=seed, test=test, image_size=image_size)
        candidates = list_candidates(model or [split.train.default_model], inits)
        commands = shared.repeating_command(context), train_command
        report = comparison_report(
            candidates,
            split,
            *commands,
            m=m,
            train=train,
            trainer=trainer,
            effort=effort,
            seed=seed,
            device=device,
        )
    shared.show(report, out, json)
