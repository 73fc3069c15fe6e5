"""A summary of any kind, fresh or saved, for a terminal."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rich import box, table
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from occamlab._core.estimate import percent
from occamlab._core.text import printable
from occamlab.report import posteriors
from occamlab.report.claims import claims_text
from occamlab.report.counts import counts_text
from occamlab.report.formatting import estimate_in, first_few, warnings_first
from occamlab.report.ranking import ranking_table
from occamlab.report.section import Summary, Table

Lines = Iterator[RenderableType]

_MARKS = {"good": ("+", "green"), "neutral": ("-", "blue"), "warning": ("!", "yellow")}
_METHODS = {
    "frozen": ["Frozen features: only the last layer was trained."],
    "layerwise": ["Layerwise: the blocks were trained in turn, and shared the steps equally."],
}
_WORDS = ("", "Candidate", "Notes", "Trained networks against")  # headings of columns that wrap


def summary_text(kind: str, summary: Summary) -> RenderableType:
    summary = _harmless(summary)
    match kind:
        case "audit":
            return Group(*_audit(summary))
        case "comparison":
            return Group(*_comparison(summary))
        case "features":
            return Group(*_features(summary))
        case "posterior":
            return Group(*_posterior(summary))
        case "training":
            return Text(training_text(summary))
        case "counts summary":
            return counts_text(summary)
        case "experiment":
            return claims_text(summary)
    return Text(json.dumps(summary, indent=2, ensure_ascii=False))


def plain_text(text: RenderableType) -> str:
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(text, crop=False)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def training_text(summary: Summary) -> str:
    data, model, run = summary["data"], summary["model"], summary["training"]
    error = percent(estimate_in(run, "test_error"))
    is_text = data["kind"] == "text"
    unit = " nats a character" if is_text and run["loss"] == "cross-entropy" else ""
    lines = [
        f"{model['description']} on {data['name']}",
        f"{run['steps']:,} steps ({run['epochs']:.1f} epochs of {data['train_rows']:,} "
        f"{'windows' if is_text else 'rows'}) with {run['optimizer']} and the {run['loss']} loss. "
        f"Start: {model['init']}.",
        *_METHODS.get(run["method"], ()),
        "",
        f"Test error      {error:<15} loss {run['test_loss']:.4g}{unit}",
        f"Training error  {run['train_error']:<15.1%} loss {run['train_loss']:.4g}",
        "",
        data["scaling"],
        *data["notes"],
        *model["notes"],
    ]
    return printable("\n".join(lines))


def _audit(summary: Summary) -> Lines:
    data, model, task = summary["data"], summary["model"], summary["task"]
    unit = "tokens" if data.get("kind") == "tokens" else "features"
    zeros, ones = ("{" + first_few(task[label]) + "}" for label in ("label_0", "label_1"))
    yield Text(f"{model['description']} on {data['name']}", "bold")
    yield Text(
        f"{data['rows']:,} rows, {data['features']:,} {unit}, {data['classes']:,} classes. "
        f"Two-class task: {zeros} against {ones}."
    )
    yield from _findings(summary)
    notes = [data["scaling"], *data["notes"], *model["notes"]]
    if (features := summary.get("features", {})).get("source") == "checkpoint":
        notes += features.get("notes", [])
    yield from _notes("How the data and the model were read", notes)


def _features(summary: Summary) -> Lines:
    section = summary["features"]
    notes = [*section["notes"], section["method"], *section["warnings"], *summary["data"]["notes"]]
    yield Text(summary["title"], "bold")
    yield from _findings(summary)
    yield from _notes("How it was measured", notes)


def _comparison(summary: Summary) -> Lines:
    yield Text(f"{summary['candidates']} candidates on {summary['data']['name']}", "bold")
    yield Text(
        f"The same {summary['m']:,} rows and two-class task for all. The bounds are "
        f"approximate, and share delta = {summary['delta']}. Always answering the majority "
        f"class has error {summary['baseline']['majority_error']:.1%}."
    )
    yield from _table(ranking_table(summary))
    yield from (Text(f"Failed: {row['name']}: {row['reason']}") for row in summary["failed"])
    for row in summary["ranking"]:
        if warning := row["bound"]["warning"]:
            yield Text(f"#{row['rank']}: {warning}")
        if reason := (row["training"] or {}).get("test_error_reason"):
            yield Text(f"#{row['rank']} was not trained: {reason}")
    yield from _findings(summary)


def _posterior(summary: Summary) -> Lines:
    yield Text(f"{summary['model']['description']} on {summary['data']['name']}", "bold")
    yield Text(posteriors.setting(summary))
    for each in posteriors.tables(summary):
        yield from _table(each)
    yield from map(Text, posteriors.notes(summary))
    yield from _findings(summary)


def _findings(summary: Summary) -> Lines:
    for finding in warnings_first(summary["findings"]):
        (mark, color), step = _MARKS[finding["tone"]], finding["next_step"]
        yield Text(f"\n{mark} {finding['title']}", f"bold {color}")
        yield _indented(finding["detail"])
        if step.startswith("occamlab "):  # unbroken, so that it can be pasted
            yield Text(f"  Next: {step}", no_wrap=True, overflow="ignore")
        else:
            yield _indented(f"Next: {step}")


def _notes(title: str, notes: list[str]) -> Lines:
    yield Text(f"\n{title}", "bold")
    yield from map(_indented, notes)


def _table(cells: Table) -> Lines:
    drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in cells.headings:
        words = heading in _WORDS
        drawn.add_column(
            heading, justify="left" if words else "right", no_wrap=not words, overflow="fold"
        )
    for row in cells.rows:
        drawn.add_row(*(Text(str(cell)) for cell in row))
    yield from (Text(), drawn)


def _indented(words: str) -> Padding:
    return Padding(Text(words), (0, 0, 0, 2), expand=False)


def _harmless(value: Any) -> Any:
    """Nothing in a summary may steer the terminal: it holds users' names, or is anyone's file."""
    if isinstance(value, Mapping):
        return {printable(key): _harmless(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_harmless, value))
    return printable(value) if isinstance(value, str) else value
