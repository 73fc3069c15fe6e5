"""Turning a failure inside the user's code into a message about that code."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from occamlab._core.errors import InputError


class ShapeError(InputError):
    """The model cannot take inputs of this shape."""


class UndrawableError(InputError):
    """The model runs, but some of its weights cannot be drawn again."""


def explain(error: BaseException) -> str:
    """The error on one line, with the innermost line of the user's code that it passed through."""
    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({Path(error.filename or '').name}, line {error.lineno})"
    text = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
    libraries = (
        "<frozen",
        str(Path(__file__).parents[2]),
        str(Path(torch.__file__).parent),
        *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    )
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(libraries):
            return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"
    return text


@contextmanager
def blamed_on_user(what: str) -> Iterator[None]:
    """Whatever the user's code raises becomes an InputError that says `what`, then the cause."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{what}: {explain(error).rstrip('.')}.") from error
