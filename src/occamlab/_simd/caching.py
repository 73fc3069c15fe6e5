"""Compiled functions that are kept between runs.

Numba's `cache=True` watches only the function's own file, so it would keep old machine code when
a helper or a constant changes elsewhere. But it names its files after the function. So a function
takes the digest of all its sources into its name, and code from other sources is never found.
"""

import ast
import hashlib
import tempfile
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba import njit
from numba.extending import is_jitted

_ROOT = Path(__file__).parents[2]
_ROOM = 2**21  # bytes: more than the code of any one file


def cached_jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`njit(cache=True, nogil=True, **options)`, compiled again when one of its sources changes."""
    if function is None:
        return partial(cached_jit, **options)
    file = Path(function.__code__.co_filename)
    jit = partial(njit, function, nogil=True, **options)
    try:
        function.__qualname__ += f"_{_digest(file)}"
        dispatcher = jit(cache=True)
        if is_jitted(dispatcher):  # not under NUMBA_DISABLE_JIT
            _make_room(Path(str(dispatcher.stats.cache_path)), file)
    except (RuntimeError, OSError):  # no folder can be written to, the disk is full, or a zip
        _warn_once()
        return jit()
    return dispatcher


def sources(file: Path) -> set[Path]:
    """This file, the modules of occamlab that it imports, those that they import, and so on."""
    found: set[Path] = set()
    waiting = {file}
    while waiting:
        found |= waiting
        waiting = {module for each in waiting for module in _imported(each)} - found
    return found


@cache
def _digest(file: Path) -> str:
    texts = (path.read_bytes() for path in sorted(sources(file)))
    return hashlib.sha256(b"".join(texts)).hexdigest()[:16]


@cache
def _imported(file: Path) -> set[Path]:
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [start + alias.name for alias in node.names]
    return {_file_of(name) for name in names if name.split(".")[0] == "occamlab"}


def _file_of(name: str) -> Path:
    """The file of a module, or of the module that holds this name."""
    path = _ROOT.joinpath(*name.split("."))
    files = filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py"))
    return next(files, None) or _file_of(name.rpartition(".")[0])


@cache
def _make_room(folder: Path, file: Path) -> None:
    """Delete the file's older code, and try a write: Numba would fail at the first call."""
    for old in folder.glob(f"{file.stem}.*.nb[ci]"):
        if _digest(file) not in old.name:
            old.unlink(missing_ok=True)
    with tempfile.TemporaryFile(dir=folder) as trial:
        trial.write(bytes(_ROOM))


@cache
def _warn_once() -> None:
    warnings.warn(
        "occamlab cannot save its compiled code, so every run will compile it again. Set "
        "NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=1,
    )
