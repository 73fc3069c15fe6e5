"""`occamlab reproduce`."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from occamlab._core.arguments import one_of
from occamlab._core.errors import InputError
from occamlab._core.text import printable
from occamlab.cli import flags, shared
from occamlab.report.result_files import GALLERY, experiment_files
from occamlab_experiments import EXPERIMENTS, SCALES, find

if TYPE_CHECKING:
    from occamlab_experiments.lab import Lab

Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME...|all]",
        help="See --list. Several, or all, also make one page, gallery.html.",
    ),
]
Scale = Annotated[
    str,
    typer.Option(
        metavar="quick|full", help="A minute or two each on a laptop, or the thesis's own settings."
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
Force = Annotated[
    bool, typer.Option("--force", help="Of several, rerun even those that --out already holds.")
]
Listing = Annotated[bool, typer.Option("--list", help="Name the experiments.")]


def reproduce(
    names: Names = None,
    scale: Scale = "quick",
    data: Folder = None,
    device: Device = "cpu",
    seed: flags.Seed = 0,
    scheduler: flags.Scheduler = None,
    out: flags.Out = Path("occamlab-experiments"),
    force: Force = False,
    listing: Listing = False,
    json: flags.Json = False,
) -> None:
    """Run experiments of the thesis, and say which of its claims hold."""
    if listing:
        width = max(map(len, EXPERIMENTS))
        lines = (f"{known:{width}}  {title}" for known, title in EXPERIMENTS.items())
        print(dumps(EXPERIMENTS, indent=2) if json else "\n".join(lines))
        return
    if not names:
        raise InputError("Name an experiment, or all. `occamlab reproduce --list` names them.")
    one_of("--scale", scale, SCALES)
    wanted = {known for name in names for known in (EXPERIMENTS if name == "all" else [find(name)])}
    options = {"scale": scale, "data": data, "device": device, "seed": seed}
    commands = {
        name: shared.command_line("reproduce", name, **options)
        for name in EXPERIMENTS
        if name in wanted
    }
    from occamlab_experiments.lab import Lab

    lab = Lab(scale, data and data.expanduser(), seed, device)
    if len(commands) == 1:
        _one(*commands.popitem(), lab, out, scheduler, json)
    else:
        _several(commands, lab, out.expanduser(), scheduler, json, force)


def _one(name: str, command: str, lab: "Lab", out: Path, scheduler: str | None, json: bool) -> None:
    from occamlab.counts.running.cluster import connect
    from occamlab_experiments import reproduction
    from occamlab_experiments.panels import claims_text

    with shared.working_for(out, experiment_files(name)), connect(scheduler) as lab.workers:
        result = reproduction.reproduce(name, lab, command=command)
    _print(result.summary, claims_text(result.summary), result.save(out), json)


def _several(
    commands: dict[str, str], lab: "Lab", out: Path, scheduler: str | None, json: bool, force: bool
) -> None:
    from occamlab_experiments import gallery
    from occamlab_experiments.gallery_page import gallery_text

    with shared.working_for(out, GALLERY, *map(experiment_files, commands)):
        failures = gallery.run_missing(commands, lab, out, scheduler=scheduler, force=force)
    summary = gallery.summarize(list(commands), lab, out, failures)
    _print(summary, gallery_text(summary), [gallery.write_page(summary, out)], json)
    if failures:
        raise typer.Exit(2 if all(failure.mistake for failure in failures.values()) else 1)


def _print(summary: dict[str, Any], text: object, paths: list[Path], json: bool) -> None:
    from rich.console import Console

    from occamlab.report.page import as_json

    if json:
        print(as_json(summary), end="")
    else:
        Console().print(text)
        print("\n".join(f"Wrote {printable(str(path.resolve()))}" for path in paths))
