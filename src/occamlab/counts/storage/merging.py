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
from occamlab.counts.storage.folder import INPUTS, PLAN, RunFolder, SavedPart, is_of_a_run, lock_for
from occamlab.counts.storage.loading import joint_origin, load_parts
from occamlab.counts.storage.locking import sole_writer
from occamlab.counts.storage.plan import WHOLE, RunPlan


def merge(paths: Sequence[Path], out: Path, memory: int) -> list[RunPlan]:
    """Write the sum to `out`: a file if it ends in .parquet. Returns the plans of the sources."""
    paths, out = [as_path("A source", path) for path in paths], as_path("--out", out)
    sources = _Sources(paths)
    if out.suffix.lower() == ".parquet" and not out.is_dir():
        require_writable_folder(out.parent)
        if is_of_a_run(out):
            raise InputError(f"{out} belongs to a run. Give its folder as --out, or another file.")
        with sole_writer(out, lock_for(out), wait=True):
            sources = _Sources(paths)  # the merge that was waited for may have changed one
            sources.require_nothing_lost(out, [SavedPart.at(out)] if out.exists() else [])
            load_parts(sources.parts, memory, out.parent).save(out)
        return sources.plans
    folder, plan = RunFolder(out), sources.common_plan()
    with folder.locked():
        sources.require_nothing_lost(out, folder.parts())
        if (earlier := folder.plan()) and (plan is None or earlier.difference(plan)):
            raise InputError(f"{out} holds another run. Choose a new folder.")
        path = folder.part_path(sources.origin)
        load_parts(sources.parts, memory, out).save(path)
        if plan:
            plan.write(out / PLAN)
        if sources.inputs and not (out / INPUTS).exists():
            with replacing(out / INPUTS) as scratch:
                shutil.copyfile(sources.inputs, scratch)
        folder.settle(SavedPart.at(path))
    return sources.plans


class _Sources:
    """Files and folders whose counts can be added."""

    def __init__(self, paths: Sequence[Path]) -> None:
        found = [(path, *_read(path)) for path in paths]
        filled = [(path, parts) for path, _, parts in found if parts]
        if not filled:
            raise InputError("None of these runs has saved any counts yet.")
        self.plans = [plan for _, plan, _ in found if plan]
        self.parts = [part for _, parts in filled for part in parts]
        self.inputs = next(filter(Path.is_file, (path / INPUTS for path, _ in filled)), None)
        try:
            self.origin = joint_origin(self.parts)
        except InputError:
            for (first, ours), (second, theirs) in combinations(filled, 2):
                try:
                    joint_origin(ours + theirs)
                except InputError as error:
                    raise InputError(f"{first} and {second} do not merge. {error}") from None
            raise

    def require_nothing_lost(self, out: Path, present: list[SavedPart]) -> None:
        if not all(part.is_within(self.parts[0].space, self.origin) for part in present):
            raise InputError(
                f"{out} holds counts that the merge would lose. Merge it too, or change --out."
            )

    def common_plan(self) -> RunPlan | None:
        """If all draws are of one stream, the result is a run that can be resumed and extended."""
        plans, origin = self.plans, self.origin
        if not plans or origin != plans[0].origin(origin.draws):
            return None
        samples = max(origin.runs[-1].stop, *(plan.samples for plan in plans))
        return replace(plans[0], samples=samples, shard=WHOLE, about=without_paths(plans[0].about))


def _read(path: Path) -> tuple[RunPlan | None, list[SavedPart]]:
    if not os.path.isdir(path):
        return None, [SavedPart.at(path)]
    plan, parts = RunFolder(path).plan(), RunFolder(path).parts()
    if plan is None and not parts:
        raise InputError(f"{path} holds no function counts.")
    return plan, parts
