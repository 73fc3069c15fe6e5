"""docs/api.md promises exactly the names that the packages export."""

import re
from collections import defaultdict
from functools import reduce
from inspect import ismodule
from pathlib import Path

import occamlab

PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def rows(heading):
    """The names in code spans of each cell, for each row of the table under a heading."""
    section = PAGE.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| `")]
    return [[re.findall(r"`([\w.]+)`", cell) for cell in line.split("|")[1:]] for line in lines]


def resolve(path):
    return reduce(getattr, path.split(".")[1:], occamlab)


def test_listed_names_are_the_exported_ones():
    listed = defaultdict(set)
    for (module,), names, *_ in rows("Names"):
        listed[module].update(names)

    packages = {name for name in occamlab.__all__ if ismodule(getattr(occamlab, name))}
    exported = {f"occamlab.{name}": set(getattr(occamlab, name).__all__) for name in packages}
    assert listed == {"occamlab": set(occamlab.__all__) - packages, **exported}
    for module, names in listed.items():
        assert all(hasattr(resolve(module), name) for name in names)
