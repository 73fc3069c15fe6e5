"""Adding up saved counts into a new file or run folder."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from occamlab.errors import InputError
from occamlab.files import replacing, require_writable_folder
from occamlab.functions import spans
from occamlab.functions.folder import COUNTS, INPUTS, PLAN, Part, RunFolder
from occamlab.functions.loading import joint_origin, load_parts
from occamlab.functions.origin import Origin
from occamlab.functions.plan import WHOLE, Plan


def merge(paths: Sequence[Path], out: Path, memory: int) -> list[Plan]:
    """Write the sum to `out`: a file if it ends in .parquet. Returns the plans of the sources."""
    sources = [_read(path.expanduser()) for path in paths]
    plans = [plan for plan, _ in sources if plan]
    parts = [part for _, own in sources for part in own]
    if not parts:
        raise InputError("None of these runs has saved any counts yet.")
    origin = _joint_origin(paths, [own for _, own in sources])
    out = out.expanduser()
    if out.suffix.lower() == ".parquet" and not out.is_dir():
        require_writable_folder(out.parent)
        if (out.parent / PLAN).exists() and out.name == COUNTS:
            raise InputError(f"{out} belongs to a run. Give its folder as --out, or another file.")
        _require_nothing_lost(out, [Part.at(out)] if out.exists() else [], origin)
        load_parts(parts, memory, out.parent if out.parent.exists() else None).save(out)
        return plans
    folder, plan = RunFolder(out), _common_plan(plans, origin)
    with folder.locked(tolerated=(COUNTS,)):
        _require_nothing_lost(out, folder.parts(), origin)
        if (earlier := folder.plan()) and (plan is None or earlier.difference(plan)):
            raise InputError(f"{out} holds another run. Choose a new folder.")
        load_parts(parts, memory, out).save(out / COUNTS)
        if plan:
            plan.write(out / PLAN)
            _copy_inputs(paths, out)
        folder.keep_only([Part.at(out / COUNTS)])
    return plans


def gaps(origin: Origin, plans: Sequence[Plan]) -> dict[int, list[range]]:
    """For each seed, the draws missing before its last one, or before the last that was planned."""
    held = _by_seed(origin)
    stops = [(run.seed, run.stop) for run in origin.runs] + [(p.seed, p.samples) for p in plans]
    last = dict(sorted(stops))
    missing = {seed: spans.without([range(stop)], held[seed]) for seed, stop in last.items()}
    return {seed: draws for seed, draws in missing.items() if draws}


def incomplete_shards(origin: Origin, plans: Sequence[Plan]) -> list[str]:
    """Empty unless the plans are shards of one division of one run."""
    if len({(plan.seed, plan.shard[1]) for plan in plans}) != 1 or plans[0].shard == WHOLE:
        return []
    plan = max(plans, key=lambda plan: plan.samples)
    shards, held = plan.shard[1], _by_seed(origin)[plan.seed]
    return [
        f"{index}/{shards}"
        for index in range(1, shards + 1)
        if spans.without(replace(plan, shard=(index, shards)).wanted(), held)
    ]


def _read(path: Path) -> tuple[Plan | None, list[Part]]:
    if not path.is_dir():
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
    return replace(plans[0], samples=samples, shard=WHOLE)


def _require_nothing_lost(out: Path, present: list[Part], origin: Origin) -> None:
    held = _by_seed(origin)
    for part in present:
        alike = (part.origin.inputs, part.origin.sampler) == (origin.inputs, origin.sampler)
        layouts = {(run.seed, run.layout) for run in part.origin.runs}
        alike = alike and layouts <= {(run.seed, run.layout) for run in origin.runs}
        lost = (spans.without(draws, held[seed]) for seed, draws in _by_seed(part.origin).items())
        if not alike or any(lost):
            raise InputError(
                f"{out} holds counts that the merge would lose. Merge it too, or change --out."
            )


def _by_seed(origin: Origin) -> defaultdict[int, list[range]]:
    draws = defaultdict(list)
    for run in origin.runs:
        draws[run.seed].append(range(run.start, run.stop))
    return draws


def _copy_inputs(paths: Sequence[Path], out: Path) -> None:
    copies = (path.expanduser() / INPUTS for path in paths)
    if source := next(filter(Path.is_file, copies), None):
        with replacing(out / INPUTS) as scratch:
            shutil.copyfile(source, scratch)
