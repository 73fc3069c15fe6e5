"""Options and habits that the commands share."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from occamlab.files import require_writable_folder

if TYPE_CHECKING:
    from occamlab.models import Gaussian

Data = Annotated[
    str,
    typer.Argument(
        metavar="[DATA]",
        help="A table (CSV, TSV, xlsx, Parquet), an npz file, a folder of MNIST or CIFAR files, or "
        "a name: digits, mnist, fashion-mnist, cifar-10, cifar-100, boolean, gaussian.",
    ),
]
Model = Annotated[
    str,
    typer.Option(
        metavar="NAME|FILE.py:FUNCTION",
        help="perceptron, mlp, cnn, vgg, resnet or (to train on text) transformer, with options as "
        "in mlp:depth=2,width=64; or your own function or class that builds a module.",
    ),
]
Target = Annotated[str | None, typer.Option(metavar="COLUMN", help="A table's label column.")]
Test = Annotated[
    str | None,
    typer.Option(metavar="DATA", help="Held-out data. Default: the official set, or a fifth."),
]
SigmaW = Annotated[
    float | None,
    typer.Option(
        metavar="S",
        help="Draw weights from N(0, S^2 / fan_in) in place of the model's own initialisation.",
    ),
]
SigmaB = Annotated[float | None, typer.Option(metavar="S", help="Draw biases from N(0, S^2).")]
Seed = Annotated[int, typer.Option(metavar="N", help="Fixes the split and every draw.")]
Out = Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the results.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results alone, as JSON.")]


def initialization(sigma_w: float | None, sigma_b: float | None) -> "Gaussian | None":
    from occamlab.models import Gaussian

    if sigma_w is None and sigma_b is None:
        return None
    return Gaussian(1.0 if sigma_w is None else sigma_w, sigma_b or 0.0)


def command_line(*words: str, **options: object) -> str:
    """The command that repeats a run, with every option that has a value."""
    flags = [
        word
        for name, value in options.items()
        if value is not None
        for word in ("--" + name.replace("_", "-"), str(value))
    ]
    return shlex.join(["occamlab", *words, *flags])


@contextmanager
def working_for(out: Path) -> Iterator[None]:
    """Refuse a bad folder before the work, and keep what a user's model prints off stdout."""
    require_writable_folder(out)
    with redirect_stdout(sys.stderr):
        yield
