"""Adding up saved counts into a new file or run folder."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from occamlab._core.errors import InputError
from occamlab._core.files import as_path, replacing, require_writable_folder
from occamlab._core.text import without_paths
from occamlab.counts.origin import Origin
from occamlab.counts.storage.folder import INPUTS, PLAN, Part, RunFolder, is_of_a_run, lock_for
from occamlab.counts.storage.loading import joint_origin, load_parts
from occamlab.counts.storage.locking import sole_writer
from occamlab.counts.storage.plan import WHOLE, Plan


def merge(paths: Sequence[Path], out: Path, memory: int) -> list[Plan]:
    """Write the sum to `out`: a file if it ends in .parquet. Returns the plans of the sources."""
    paths, out = [as_path("A source", path) for path in paths], as_path("--out", out)
    sources = Sources(paths)
    if out.suffix.lower() == ".parquet" and not out.is_dir():
        require_writable_folder(out.parent)
        if is_of_a_run(out):
            raise InputError(f"{out} belongs to a run. Give its folder as --out, or another file.")
        with sole_writer(out, lock_for(out), wait=True):
            sources = Sources(paths)  # the merge that was waited for may have changed one
            sources.require_nothing_lost(out, [Part.at(out)] if out.exists() else [])
            load_parts(sources.parts, memory, out.parent).save(out)
    else:
        _merge_into_folder(sources, RunFolder(out), memory)
    return sources.plans


class Sources:
    """Files and folders whose counts can be added."""

    def __init__(self, paths: Sequence[Path]) -> None:
        found = [_read(path) for path in paths]
        self.paths = [path for path, (_, own) in zip(paths, found, strict=True) if own]
        self.plans = [plan for plan, _ in found if plan]
        self.parts = [part for _, own in found for part in own]
        if not self.parts:
            raise InputError("None of these runs has saved any counts yet.")
        self.origin = _joint_origin(paths, [own for _, own in found])

    def require_nothing_lost(self, out: Path, present: list[Part]) -> None:
        if not all(part.is_within(self.parts[0].space, self.origin) for part in present):
            raise InputError(
                f"{out} holds counts that the merge would lose. Merge it too, or change --out."
            )


def _merge_into_folder(sources: Sources, folder: RunFolder, memory: int) -> None:
    out, plan = folder.path, _common_plan(sources.plans, sources.origin)
    with folder.locked():
        sources.require_nothing_lost(out, folder.parts())
        if (earlier := folder.plan()) and (plan is None or earlier.difference(plan)):
            raise InputError(f"{out} holds another run. Choose a new folder.")
        path = folder.part_path(sources.origin)
        load_parts(sources.parts, memory, out).save(path)
        if plan:
            plan.write(out / PLAN)
        _copy_inputs(sources.paths, out)
        folder.settle(Part.at(path))


def _read(path: Path) -> tuple[Plan | None, list[Part]]:
    if not os.path.isdir(path):
        return None, [Part.at(path)]
    plan, parts = RunFolder(path).plan(), RunFolder(path).parts()
    if plan is None and not parts:
        raise InputError(f"{path} holds no function counts.")
    return plan, parts


def _joint_origin(paths: Sequence[Path], sources: list[list[Part]]) -> Origin:
    try:
        return joint_origin([part for parts in sources for part in parts])
    except InputError:
        named = [(path, parts) for path, parts in zip(paths, sources, strict=True) if parts]
        for (first, ours), (second, theirs) in combinations(named, 2):
            try:
                joint_origin(ours + theirs)
            except InputError as error:
                raise InputError(f"{first} and {second} do not merge. {error}") from None
        raise


def _common_plan(plans: list[Plan], origin: Origin) -> Plan | None:
    """If all draws are of one stream, the result is a run that can be resumed and extended."""
    if not plans or origin != plans[0].origin(origin.draws):
        return None
    samples = max(origin.runs[-1].stop, *(plan.samples for plan in plans))
    return replace(plans[0], samples=samples, shard=WHOLE, about=without_paths(plans[0].about))


def _copy_inputs(paths: Sequence[Path], out: Path) -> None:
    source = next(filter(Path.is_file, (path / INPUTS for path in paths)), None)
    if source and not (out / INPUTS).exists():
        with replacing(out / INPUTS) as scratch:
            shutil.copyfile(source, scratch)
