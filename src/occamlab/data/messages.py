"""Pieces shared by the notes and error messages of every reader."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from occamlab.errors import InputError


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


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied.") from error
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or too large for this computer's memory.") from error
    except Exception as error:  # zip, XML, Arrow and pickle parsers share no narrower base class
        cause = str(error).partition("\n")[0].rstrip(".")[:200] or type(error).__name__
        raise InputError(f"{path} is truncated, damaged or not {kind} ({cause}).") from error
