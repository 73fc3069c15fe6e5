"""The audit's summary for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import Console, Group
from rich.padding import Padding
from rich.text import Text

from occamlab.text import printable

_MARKS = {"good": ("+", "green"), "neutral": ("-", "blue"), "warning": ("!", "yellow")}
_CLASSES_SHOWN = 8


def audit_text(summary: Mapping[str, Any]) -> Group:
    """Built from `Text`, which Rich never reads as markup."""
    data, model, task = summary["data"], summary["model"], summary["task"]
    lines: list[Text | Padding] = [
        _text(f"{model['description']} on {data['name']}", "bold"),
        _text(
            f"{data['rows']:,} rows, {data['features']:,} features, {data['classes']:,} classes. "
            f"Two-class task: {_some(task['label_0'])} against {_some(task['label_1'])}."
        ),
    ]
    for finding in summary["findings"]:
        mark, color = _MARKS[finding["tone"]]
        lines += [
            Text(),
            _text(f"{mark} {finding['title']}", f"bold {color}"),
            _indented(finding["detail"]),
            _indented(f"Next: {finding['next_step']}"),
        ]
    lines += [Text(), _text("How the data and the model were read", "bold")]
    lines += map(_indented, [data["scaling"], *data["notes"], *model["notes"]])
    return Group(*lines)


def plain_text(summary: Mapping[str, Any]) -> str:
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(audit_text(summary))
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _indented(words: str) -> Padding:
    return Padding(_text(words), (0, 0, 0, 2), expand=False)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _CLASSES_SHOWN
    return "{" + ", ".join(names[:_CLASSES_SHOWN]) + (f" and {more} more}}" if more > 0 else "}")
