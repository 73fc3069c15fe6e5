"""Running an experiment at its tiny sizes, with the checks that every result must pass."""

import json
import re

from occamlab_experiments.harness import running
from occamlab_experiments.harness.lab import Lab

STYLE = re.compile(r"[.osDX^]?(-|--|-\.|:)?")


def tiny(name, scale="tiny", **options):
    found = running.run(name, Lab(scale, tiny=True, **options))
    found = json.loads(json.dumps(found, allow_nan=False))
    *rows, last = found["figure"]
    assert all(len(row) == len(rows[0]) >= len(last) for row in rows)
    for panel in panels(found):
        assert panel["lines"] or panel["cells"] is not None
        for line in panel["lines"]:
            assert {len(each) for each in (line["y"], *(line["band"] or ()))} == {len(line["x"])}
            assert STYLE.fullmatch(line["style"])
    return found


def panels(found):
    return [panel for row in found["figure"] for panel in row]


def verdicts(found):
    return [claim["verdict"] for claim in found["claims"]]


def claim(found, start):
    """The last one whose statement starts so."""
    return [each for each in found["claims"] if each["statement"].startswith(start)][-1]
