"""Summaries for a terminal."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from occamlab._core.text import printable
from occamlab.report.formatting import estimate_in, first_few, percent, warnings_first

_MARKS = {"good": ("+", "green"), "neutral": ("-", "blue"), "warning": ("!", "yellow")}
_METHODS = {
    "frozen": ["Frozen features: only the last layer was trained."],
    "layerwise": ["Layerwise: the blocks were trained in turn, and shared the steps equally."],
}


def audit_text(summary: Mapping[str, Any]) -> Group:
    data, model, task = summary["data"], summary["model"], summary["task"]
    unit = "tokens" if data.get("kind") == "tokens" else "features"
    zeros, ones = ("{" + first_few(task[label]) + "}" for label in ("label_0", "label_1"))
    lines: list[Text | Padding] = [
        literal(f"{model['description']} on {data['name']}", "bold"),
        literal(
            f"{data['rows']:,} rows, {data['features']:,} {unit}, {data['classes']:,} classes. "
            f"Two-class task: {zeros} against {ones}."
        ),
    ]
    lines += finding_lines(summary)
    lines += [Text(), literal("How the data and the model were read", "bold")]
    lines += map(_indented, [data["scaling"], *data["notes"], *model["notes"]])
    if (features := summary["features"])["source"] == "checkpoint":
        lines += map(_indented, features.get("notes", []))
    return Group(*lines)


def features_text(summary: Mapping[str, Any]) -> Group:
    section = summary["features"]
    notes = [*section["notes"], section["method"], *section["warnings"], *summary["data"]["notes"]]
    lines = [literal(summary["title"], "bold"), *finding_lines(summary), Text()]
    return Group(*lines, literal("How it was measured", "bold"), *map(_indented, notes))


def finding_lines(summary: Mapping[str, Any]) -> list[Text | Padding]:
    lines: list[Text | Padding] = []
    for finding in warnings_first(summary["findings"]):
        mark, color = _MARKS[finding["tone"]]
        lines += [
            Text(),
            literal(f"{mark} {finding['title']}", f"bold {color}"),
            _indented(finding["detail"]),
            _next_step(finding["next_step"]),
        ]
    return lines


def _next_step(words: str) -> Text | Padding:
    if not words.startswith("occamlab "):
        return _indented(f"Next: {words}")
    command = literal(f"  Next: {words}")
    command.no_wrap, command.overflow = True, "ignore"  # so that it can be pasted
    return command


def plain_text(text: RenderableType) -> str:
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(text, crop=False)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def training_text(summary: Mapping[str, Any]) -> str:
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


def literal(words: str, style: str = "") -> Text:
    """Words that neither Rich nor the terminal will read as an instruction."""
    return Text(printable(words), style)


def _indented(words: str) -> Padding:
    return Padding(literal(words), (0, 0, 0, 2), expand=False)
