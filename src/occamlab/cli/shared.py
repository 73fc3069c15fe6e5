"""From the shared flags to a call's arguments, and from its report to the output."""

import math
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from occamlab._core.errors import InputError
from occamlab._core.files import require_writable_folder
from occamlab._core.text import printable, without_paths
from occamlab.report.result_files import ResultFiles

if TYPE_CHECKING:
    from occamlab.data import Dataset
    from occamlab.models import Gaussian
    from occamlab.report.reports import Report
    from occamlab.workflows.saved_model import Standardization


def dataset(data: str, target: str | None, text: str | None, max_tokens: int | None) -> "Dataset":
    from occamlab.data import load

    if text is not None and text.lower() == "none":
        return load(data, target=target, text=False, max_tokens=max_tokens)
    return load(data, target=target, text=text, max_tokens=max_tokens)


def source(
    data: str, target: str | None, text: str | None, max_tokens: int | None
) -> "Dataset | str":
    """`dataset`, but left as a path where it may be a text or a folder of images."""
    if (target, text, max_tokens) == (None, None, None):
        return data
    return dataset(data, target, text, max_tokens)


def initialization(sigma_w: float | None, sigma_b: float | None) -> "Gaussian | None":
    from occamlab.models import Gaussian

    if sigma_w is None and sigma_b is None:
        return None
    return Gaussian(1.0 if sigma_w is None else sigma_w, sigma_b or 0.0)


def standardization(mean: str | None, std: str | None) -> "Standardization | None":
    from occamlab.workflows.saved_model import Standardization

    if mean is None and std is None:
        return None
    return Standardization(_numbers("mean", mean or "0", -math.inf), _numbers("std", std or "1", 0))


def _numbers(name: str, text: str, floor: float) -> list[float]:
    with suppress(ValueError):
        values = [float(word) for word in text.strip("()[] ,").split(",")]
        if all(floor < value < math.inf for value in values):
            return values
    kind = "positive numbers" if floor == 0 else "numbers"
    raise InputError(f"--{name} takes {kind} with commas between, not {text!r}.")


def require_checkpoint(**options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} needs --checkpoint FILE.")


def show(report: "Report", out: Path, as_data: bool) -> None:
    """Save the report, and print its text or its summary."""
    from rich.console import Console

    from occamlab.report.page import as_json

    page = report.save(out)
    if as_data:
        print(as_json(report.summary), end="")
    else:
        Console().print(report, crop=False)
        print(f"\nReport: {printable(str(page.resolve()))}")


def command_line(*words: str, **options: object) -> str:
    """The command that repeats a run, as a result records it."""
    return _joined(without_paths(_command(words, options)))


def local_command_line(*words: str, **options: object) -> str:
    """A command to paste on this machine."""
    return _joined(_command(words, options))


def _command(words: tuple[str, ...], options: dict[str, object]) -> list[str]:
    flags = [
        word
        for name, value in options.items()
        if value is not None
        for word in ("--" + name.replace("_", "-"), str(value))
    ]
    return ["occamlab", *words, *flags]


def _joined(words: list[str]) -> str:
    if sys.platform == "win32":
        import mslex

        return mslex.join(words)
    return shlex.join(words)


@contextmanager
def working_for(out: Path, *results: ResultFiles) -> Iterator[None]:
    """Refuse a bad folder before the work, and keep what a user's model prints off stdout."""
    require_writable_folder(out)
    for files in results:
        files.require_replaceable(out)
    with redirect_stdout(sys.stderr):
        yield
