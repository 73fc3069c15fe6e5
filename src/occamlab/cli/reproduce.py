"""`occamlab reproduce`."""

from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from occamlab.arguments import one_of
from occamlab.cli import shared
from occamlab.errors import InputError
from occamlab.experiments import EXPERIMENTS, SCALES, find
from occamlab.text import printable

Name = Annotated[str | None, typer.Argument(metavar="[NAME]", help="An experiment; see --list.")]
Scale = Annotated[
    str,
    typer.Option(
        metavar="quick|full", help="A minute or two on a laptop, or the thesis's own settings."
    ),
]
Folder = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="Holds the data sets, directly or in folders of their own. Default: the download "
        "cache. Only the full scale downloads; quick falls back on the embedded digits.",
    ),
]
Device = Annotated[str, typer.Option(metavar="NAME", help="Where to train, such as cuda.")]
Listing = Annotated[bool, typer.Option("--list", help="Name the experiments.")]


def reproduce(
    name: Name = None,
    scale: Scale = "quick",
    data: Folder = None,
    device: Device = "cpu",
    seed: shared.Seed = 0,
    scheduler: shared.Scheduler = None,
    out: shared.Out = Path("occamlab-experiments"),
    listing: Listing = False,
    json: shared.Json = False,
) -> None:
    """Run an experiment of the thesis, and say which of its claims hold."""
    if listing:
        width = max(map(len, EXPERIMENTS))
        lines = (f"{known:{width}}  {title}" for known, title in EXPERIMENTS.items())
        print(dumps(EXPERIMENTS, indent=2) if json else "\n".join(lines))
        return
    if name is None:
        raise InputError(f"Name an experiment: {', '.join(EXPERIMENTS)}.")
    name, scale = find(name), one_of("--scale", scale, SCALES)
    command = shared.command_line(
        "reproduce", name, scale=scale, data=data, device=device, seed=seed
    )
    from occamlab.runs.cluster import connect

    with shared.working_for(out), connect(scheduler) as executor:
        from occamlab.experiments import reproduction
        from occamlab.experiments.lab import Lab

        lab = Lab(scale, data and data.expanduser(), seed, device, executor)
        result = reproduction.reproduce(name, lab, command=command)
    paths = result.save(out)

    from rich.console import Console

    from occamlab.report.experiments import claims_text
    from occamlab.report.page import as_json

    if json:
        print(as_json(result.summary), end="")
    else:
        Console().print(claims_text(result.summary))
        print("\n".join(f"Wrote {printable(str(path.resolve()))}" for path in paths))
