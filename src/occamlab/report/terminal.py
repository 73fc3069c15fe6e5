"""Summaries for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console, Group
from rich.padding import Padding
from rich.text import Text

from occamlab.estimate import Estimate
from occamlab.report.formatting import percent
from occamlab.text import printable

_MARKS = {"good": ("+", "green"), "neutral": ("-", "blue"), "warning": ("!", "yellow")}
_CLASSES_SHOWN = 8
_METHODS = {
    "frozen": ["Frozen features: only the last layer was trained."],
    "layerwise": ["Layerwise: the blocks were trained in turn, and shared the steps equally."],
}


def audit_text(summary: Mapping[str, Any]) -> Group:
    """Built from `Text`, which Rich never reads as markup."""
    data, model, task = summary["data"], summary["model"], summary["task"]
    unit = "tokens" if data.get("kind") == "tokens" else "features"
    lines: list[Text | Padding] = [
        _text(f"{model['description']} on {data['name']}", "bold"),
        _text(
            f"{data['rows']:,} rows, {data['features']:,} {unit}, {data['classes']:,} classes. "
            f"Two-class task: {_some(task['label_0'])} against {_some(task['label_1'])}."
        ),
    ]
    lines += finding_lines(summary)
    lines += [Text(), _text("How the data and the model were read", "bold")]
    lines += map(_indented, [data["scaling"], *data["notes"], *model["notes"]])
    if (features := summary["features"])["source"] == "checkpoint":
        lines += map(_indented, features.get("notes", []))
    return Group(*lines)


def features_text(summary: Mapping[str, Any]) -> Group:
    section = summary["features"]
    notes = [*section["notes"], section["method"], *section["warnings"], *summary["data"]["notes"]]
    lines = [_text(summary["title"], "bold"), *finding_lines(summary), Text()]
    return Group(*lines, _text("How it was measured", "bold"), *map(_indented, notes))


def finding_lines(summary: Mapping[str, Any]) -> list[Text | Padding]:
    lines: list[Text | Padding] = []
    for finding in summary["findings"]:
        mark, color = _MARKS[finding["tone"]]
        lines += [
            Text(),
            _text(f"{mark} {finding['title']}", f"bold {color}"),
            _indented(finding["detail"]),
            _indented(f"Next: {finding['next_step']}"),
        ]
    return lines


def plain_text(text: Group) -> str:
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(text)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def training_text(summary: Mapping[str, Any]) -> str:
    data, model, run = summary["data"], summary["model"], summary["training"]
    error = percent(Estimate(run["test_error"], run["test_error_stderr"], ""))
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


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _indented(words: str) -> Padding:
    return Padding(_text(words), (0, 0, 0, 2), expand=False)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _CLASSES_SHOWN
    return "{" + ", ".join(names[:_CLASSES_SHOWN]) + (f" and {more} more}}" if more > 0 else "}")
