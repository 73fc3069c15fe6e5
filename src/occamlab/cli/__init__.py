"""The command line. Commands import the library when they run, so that --help is quick."""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

from occamlab._core.errors import InputError
from occamlab._core.text import printable
from occamlab._core.version import VERSION
from occamlab.cli.audit import audit
from occamlab.cli.compare import compare
from occamlab.cli.complexity import SETTINGS, complexity
from occamlab.cli.dfcn import dfcn
from occamlab.cli.features import features
from occamlab.cli.posterior import posterior
from occamlab.cli.predict import predict
from occamlab.cli.prior import prior
from occamlab.cli.reproduce import reproduce
from occamlab.cli.saved import merge, show
from occamlab.cli.train import train

app = typer.Typer(
    help="Audit a PyTorch model on a data set, train it without tuning, and see what it learned.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(audit)
app.command()(compare)
app.command()(train)
app.command()(predict)
app.command()(prior)
app.command()(merge)
app.command()(show)
app.command()(posterior)
app.command()(features)
app.command(context_settings=SETTINGS)(complexity)
app.command(context_settings=SETTINGS)(dfcn)
app.command()(reproduce)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"occamlab {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"Warning: {printable(str(message))}", file=sys.stderr)


def main() -> None:
    # Searching all of torch's objects for garbage costs a second while importing, and one at exit.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    atexit.register(gc.freeze)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that are not UTF-8
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(prog_name="occamlab")
        except InputError as error:
            print(f"Error: {printable(str(error))}", file=sys.stderr)
            sys.exit(2)
        except MemoryError as error:
            advice = "Use fewer rows or a smaller model."
            print(f"Error: Out of memory. {advice} {error}".strip(), file=sys.stderr)
            sys.exit(2)
