"""Finds the examples in a Markdown page, and runs them."""

import ast
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from markdown_it import MarkdownIt

from occamlab import cli

NOT_RUN = re.compile(r"<!-- not run: (.+) -->")
STATED_NUMBER = re.compile(r"  # (-?\d+(?:\.(\d+))?)(?:$|:| [a-z])")


@dataclass(frozen=True)
class Example:
    """A fenced block. `excuse` is the reason in a `<!-- not run: ... -->` line above it."""

    page: Path
    line: int
    language: str
    code: str
    excuse: str | None

    def parse(self) -> ast.Module:
        """Padded so that a traceback points into the page."""
        return ast.parse("\n" * self.line + self.code, str(self.page))


def find_examples(page: Path) -> list[Example]:
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    examples = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "fence" and token.info != "text":
            mark = before and NOT_RUN.match(before.content)
            excuse = mark[1] if mark else None
            examples.append(Example(page, token.map[0] + 1, token.info, token.content, excuse))
    return examples


def run_python(example: Example, namespace: dict[str, Any]) -> None:
    """An expression whose comment starts with a number must give that number, to its digits."""
    lines, page = example.code.splitlines(), str(example.page)
    for statement in example.parse().body:
        stated = STATED_NUMBER.search(lines[statement.end_lineno - example.line - 1])
        if stated and isinstance(statement, ast.Expr):
            value = eval(compile(ast.Expression(statement.value), page, "eval"), namespace)
            shown = f"{float(value):.{len(stated[2] or '')}f}"
            assert shown == stated[1], f"{page}:{statement.lineno} gives {value}, not {stated[1]}"
        else:
            exec(compile(ast.Module([statement], []), page, "exec"), namespace)


def run_shell(example: Example) -> None:
    """Commands run in this process, which saves importing torch for each."""
    place = f"{example.page}:{example.line}"
    for line in example.code.replace("\\\n", " ").splitlines():
        if not (words := shlex.split(line, comments=True)):
            continue
        assert words[0] == "occamlab", f"{place}: only occamlab is run; mark the block as not run"
        with patch.object(sys, "argv", words):
            try:
                cli.main()
            except SystemExit as stop:
                if stop.code:
                    raise AssertionError(f"{place}: `{line}` exits with {stop.code}") from None
