"""A saved summary of any kind, for a terminal."""

import json
from collections.abc import Mapping
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from occamlab.estimate import Estimate
from occamlab.report.experiments import claims_text
from occamlab.report.formatting import percent
from occamlab.report.ranking import ranking_text
from occamlab.report.terminal import audit_text, features_text, finding_lines, training_text
from occamlab.text import printable

Summary = Mapping[str, Any]

_MOST_LISTED = 8


def saved_text(kind: str, summary: Summary) -> RenderableType:
    summary = _harmless(summary)
    match kind:
        case "counts summary":
            return _counts_text(summary)
        case "audit":
            return audit_text(summary)
        case "features":
            return features_text(summary)
        case "training":
            return Text(training_text(summary))
        case "comparison":
            return ranking_text(summary)
        case "experiment":
            return claims_text(summary)
        case "posterior":
            title = f"{summary['model']['description']} on {summary['data']['name']}"
            return Group(Text(title, "bold"), *finding_lines(summary))
    return Text(json.dumps(summary, indent=2, ensure_ascii=False))


def _counts_text(summary: Summary) -> Group:
    about = summary["about"]
    title = " on ".join(str(about[key]) for key in ("model", "data") if key in about)
    seeds = f", seed {_some(summary['seeds'])}" if summary["seeds"] else ""
    shard = f", shard {summary['shard']}" if summary["shard"] else ""
    lines = [
        Text(title or "Function counts", "bold"),
        Text(
            f"{summary['samples']:,} draws of {summary['distinct']:,} functions on "
            f"{summary['m']:,} inputs ({summary['path']}, heads={summary['heads']}{seeds}{shard})."
        ),
    ]
    if summary["missing_samples"]:
        lines.append(Text(_gaps(summary), "yellow"))
    if not summary["samples"]:
        return Group(*lines)
    if summary["zipf_alpha"] is None:
        alpha = f"none, as {summary['zipf_alpha_reason']}"
    else:
        first, last = summary["zipf_ranks"]
        alpha = f"{_estimate(summary, 'zipf_alpha')} over ranks {first} to {last:,}"
    lines += [
        Text(),
        Text(f"Zipf exponent: {alpha}."),
        Text(f"Probability not yet seen: {percent(_estimate(summary, 'unseen_mass'))}."),
    ]
    if summary["warning"]:
        lines.append(Text(f"Warning: {summary['warning']}.", "yellow"))
    table = Table("Rank", "Count", "Probability", "Function", box=box.SIMPLE_HEAD, pad_edge=False)
    for column in table.columns[:3]:
        column.no_wrap, column.justify = True, "right"
    table.columns[3].overflow = "fold"
    for rank, row in enumerate(summary["most_common"], 1):
        probability = _estimate(row, "probability")
        table.add_row(str(rank), f"{row['count']:,}", str(probability), Text(row["function"]))
    notes = [Text(str(about[key])) for key in ("scaling", "order") if key in about]
    return Group(*lines, *([table] if table.rows else []), *notes)


def _gaps(summary: Summary) -> str:
    if summary["missing_shards"]:
        where = f"shard {_some(summary['missing_shards'])}"
    else:
        where = "draws " + _some(
            [f"{gap['start']:,} to {gap['stop']:,}" for gap in summary["gaps"]]
        )
    advice = " Running the prior again on this folder draws them." if summary["resumable"] else ""
    return f"Unfinished: {summary['missing_samples']:,} samples are missing ({where}).{advice}"


def _some(items: list[Any]) -> str:
    more = len(items) - _MOST_LISTED
    return "; ".join(map(str, items[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")


def _estimate(section: Summary, name: str) -> Estimate:
    return Estimate(section[name], section[f"{name}_stderr"], "")


def _harmless(value: Any) -> Any:
    """A saved file may come from anyone."""
    if isinstance(value, Mapping):
        return {printable(key): _harmless(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_harmless, value))
    return printable(value) if isinstance(value, str) else value
