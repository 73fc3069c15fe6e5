"""Several experiments at once: reusing what is saved, running the rest, and writing one page."""

import multiprocessing
import sys
import traceback
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from occamlab import __version__
from occamlab._core.errors import InputError
from occamlab._core.formats import stamp
from occamlab._core.text import printable, without_paths
from occamlab.counts.running.cluster import connect
from occamlab.report.result_files import GALLERY
from occamlab.workflows.saved_results import read_summary
from occamlab_experiments import EXPERIMENTS, chapter, reproduction
from occamlab_experiments.gallery_page import gallery_page, tally
from occamlab_experiments.lab import Lab

_KEPT = ("command", "notes", "stand_ins", "claims")


@dataclass(frozen=True)
class Failure:
    """Why an experiment gave no result. `mistake` is true if the user can put that right."""

    reason: str
    mistake: bool = False


def run_missing(
    commands: Mapping[str, str], lab: Lab, out: Path, *, scheduler: str | None, force: bool
) -> dict[str, Failure]:
    """Run each named experiment that `out` lacks. `commands` has the line that repeats each."""
    reproduction.check_options(lab)
    with connect(scheduler):
        pass  # a wrong address is one mistake, not a failure of every experiment
    wanted = [name for name in commands if force or _saved(name, lab, out) is None]
    if reused := len(commands) - len(wanted):
        print(f"Reusing {reused} of {len(commands)} results in {printable(str(out))}.")
    failures = {}
    for number, name in enumerate(wanted, 1):
        print(f"[{number}/{len(wanted)}] {name}: {EXPERIMENTS[name]}", flush=True)
        if failure := _run_apart(name, lab, out, scheduler, commands[name]):
            failures[name] = failure
            print(f"{name} did not finish: {printable(failure.reason)}")
    return failures


def summarize(
    names: Sequence[str], lab: Lab, out: Path, failures: Mapping[str, Failure]
) -> dict[str, Any]:
    """The claims of each experiment in `out`, or under "error" the reason why there are none."""
    experiments: list[dict[str, Any]] = []
    for name in names:
        about = {"name": name, "title": EXPERIMENTS[name], "chapter": chapter(name)}
        if name not in failures and (saved := _saved(name, lab, out)):
            experiments.append({**about, "error": None, **saved})
        else:
            reason = failures[name].reason if name in failures else "It has not been run."
            empty = {key: None if key == "command" else () for key in _KEPT}
            experiments.append({**about, "error": without_paths(reason), **empty})
    return {
        **stamp("gallery"),
        **reproduction.settings(lab),
        "version": __version__,
        "counts": tally(experiments),
        "experiments": experiments,
    }


def write_page(summary: Mapping[str, Any], out: Path) -> Path:
    return GALLERY.write(out, gallery_page(summary, out))[0]


def _saved(name: str, lab: Lab, out: Path) -> dict[str, Any] | None:
    """What the page needs of a result, if this version made it with these settings."""
    try:
        summary = reproduction.migrated(read_summary(out / f"{name}.json"))
        expected = {"name": name, **reproduction.settings(lab)}
        same = all(summary[key] == value for key, value in expected.items())
        if same and summary["versions"]["occamlab"] == __version__:
            tally([summary])  # refuses damaged claims
            return {key: summary[key] for key in _KEPT} if (out / f"{name}.png").is_file() else None
    except (InputError, KeyError, TypeError):
        pass
    return None


def _run_apart(
    name: str, lab: Lab, out: Path, scheduler: str | None, command: str
) -> Failure | None:
    """A process of its own gives back its memory, and can be killed without ending the rest."""
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload([__name__])  # so that torch is imported once
    try:
        with ProcessPoolExecutor(1, mp_context=context) as pool:
            return pool.submit(_run, name, lab, out, scheduler, command).result()
    except BrokenProcessPool:
        return Failure("Its process was killed, perhaps for want of memory.")


def _run(name: str, lab: Lab, out: Path, scheduler: str | None, command: str) -> Failure | None:
    try:
        with redirect_stdout(sys.stderr), connect(scheduler) as workers:
            reproduction.reproduce(name, replace(lab, workers=workers), command=command).save(out)
    except InputError as error:
        return Failure(str(error), mistake=True)
    except Exception as error:
        traceback.print_exc()
        return Failure(f"{type(error).__name__}: {error}")
    return None
