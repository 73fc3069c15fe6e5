"""The claims of an experiment's saved result, for a terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from occamlab._core.estimate import Estimate
from occamlab._core.text import printable

STANDINGS = {"holds": "green", "fails": "red", "inconclusive": "yellow", "too large": "dim"}


def shown(claim: Mapping[str, Any]) -> dict[str, Any]:
    """The claim with `measured` in words, and its `standing`: its verdict, or "too large"."""
    value, stderr, measured = claim["value"], claim["stderr"], ""
    if value is not None:
        only_rounding = stderr is not None and stderr < 1e-14 * abs(value)
        measured = str(Estimate(value, None if only_rounding else stderr, ""))
    standing = "too large" if claim.get("too_large") else claim["verdict"]
    return {**claim, "measured": measured, "standing": standing}


def claims_text(summary: Mapping[str, Any]) -> Group:
    table = Table("Claim", "Measured", "Verdict", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[1:]:
        column.no_wrap = True
    for claim in map(shown, summary["claims"]):
        table.add_row(
            Text.assemble(claim["statement"], "\n", (claim["rule"], "dim")),
            Text(claim["measured"]),
            Text(claim["standing"], STANDINGS[claim["standing"]]),
        )
    heading = f"{summary['name']}, at the {summary['scale']} scale: {summary['title']}"
    notes = (Text(printable(note)) for note in summary["notes"])
    return Group(Text(heading, "bold"), *notes, table)
