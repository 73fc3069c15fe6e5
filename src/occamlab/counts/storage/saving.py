"""Saving counts where a file may be already."""

import os
from collections.abc import Iterable
from pathlib import Path

from occamlab._core.errors import InputError
from occamlab._core.files import as_path
from occamlab.counts.origin import Origin
from occamlab.counts.pooling import Pooled
from occamlab.counts.space import Space
from occamlab.counts.storage import store
from occamlab.counts.storage.folder import Part, is_of_a_run
from occamlab.counts.tally import Tally


def save(
    space: Space, origin: Origin, tallies: Iterable[Tally], path: str | os.PathLike[str]
) -> None:
    path = as_path("The file", path)
    if os.path.isfile(path) and path.stat().st_size:
        _require_replaceable(path, space, origin)
    for file in open_files(tallies):
        if file.held_path == os.path.realpath(path):
            file.detach(path.parent)
    store.write(space, origin, tallies, path)


def open_files(tallies: Iterable[Tally]) -> list[store.CountsFile]:
    sources = tallies.sources if isinstance(tallies, Pooled) else ()
    return [source for source in sources if isinstance(source, store.CountsFile)]


def _require_replaceable(path: Path, space: Space, origin: Origin) -> None:
    try:
        earlier = Part.at(path)
    except InputError as error:
        raise InputError(f"{error} It is not replaced: move it, or save elsewhere.") from error
    if is_of_a_run(path) and not earlier.is_within(space, origin):
        raise InputError(f"{path} belongs to a run, whose counts would be lost. Save elsewhere.")
