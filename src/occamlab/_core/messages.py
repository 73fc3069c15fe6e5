"""Pieces shared by notes and error messages."""

from collections.abc import Iterable


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(names: Iterable[object], limit: int = 12) -> str:
    """Quoted names, cut short when there are many.

    >>> listing("abc", limit=2)
    "'a', 'b' and 1 more"
    """
    items = list(names)
    shown = ", ".join(map(quoted, items[:limit]))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
