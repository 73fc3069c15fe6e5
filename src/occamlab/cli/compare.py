"""`occamlab compare`."""

from pathlib import Path
from typing import Annotated

import typer

from occamlab.cli import shared
from occamlab.text import printable

Models = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME|FILE.py:FUNCTION",
        help="A candidate, as in the audit; give it once for each. Default: mlp.",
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
    typer.Option("--m", metavar="N", help="Training rows for every candidate. Default: up to 500."),
]
Train = Annotated[
    bool, typer.Option("--train", help="Also train each on those rows, and measure its error.")
]


def compare(
    data: shared.Data = "digits",
    model: Models = None,
    sigma_w: SigmasW = None,
    sigma_b: SigmasB = None,
    target: shared.Target = None,
    test: shared.Test = None,
    m: Rows = None,
    train: Train = False,
    seed: shared.Seed = 0,
    out: shared.Out = Path("occamlab-compare"),
    json: shared.Json = False,
) -> None:
    """Rank models and initial scales by evidence, without training."""
    models = model or ["mlp"]
    repeated = {"--model": models, "--sigma-w": sigma_w or [], "--sigma-b": sigma_b or []}
    words = [
        str(word) for flag, values in repeated.items() for one in values for word in (flag, one)
    ]
    words += ["--train"] * train
    command = shared.command_line("compare", data, *words, target=target, test=test, m=m, seed=seed)
    with shared.working_for(out):
        from occamlab.data import load

        dataset = load(data, target=target)  # first, so that a bad file need not wait for torch
        from occamlab.workflows.candidates import list_candidates
        from occamlab.workflows.comparing import run_comparison

        inits = [
            shared.initialization(weight, bias)
            for weight in sigma_w or [None]
            for bias in sigma_b or [None]
        ]
        candidates = list_candidates(models, inits)
        result = run_comparison(
            candidates, dataset, test=test, m=m, train=train, seed=seed, command=command
        )
    page = result.save(out)

    from rich.console import Console

    from occamlab.report.page import as_json
    from occamlab.report.ranking import ranking_text

    if json:
        print(as_json(result.summary), end="")
    else:
        Console().print(ranking_text(result.summary))
        print(f"\nReport: {printable(str(page.resolve()))}")
