"""What the summaries of all workflows share. Nothing here imports torch."""

import os
import platform
from importlib.metadata import version
from typing import Any

from occamlab import __version__
from occamlab._core.estimate import Estimate
from occamlab._core.text import without_paths

Section = dict[str, Any]


def measured(name: str, estimate: Estimate | None, reason: str | None = None) -> Section:
    """A value beside its error, or null beside the reason."""
    if estimate is None:
        return {name: None, f"{name}_stderr": None, f"{name}_reason": reason}
    return {name: estimate.value, f"{name}_stderr": estimate.stderr}


def run_section(seed: int, command: str, device: object = "cpu") -> Section:
    return {"seed": seed, "command": command, "device": str(device), **environment()}


def environment() -> Section:
    packages = {name: version(name) for name in ("torch", "numpy", "scipy", "numba")}
    return {
        "versions": {"occamlab": __version__, "python": platform.python_version(), **packages},
        "machine": platform.machine(),
    }


def spelled(argument: Any, placeholder: str) -> str:
    """An argument of the Python call that repeats a run: a name or a path, or else a variable."""
    if isinstance(argument, str | os.PathLike):
        return repr(without_paths(os.fspath(argument)))
    return placeholder
