"""Compiled functions that are kept between runs.

Numba's own `cache=True` watches only the function's file, so it keeps old machine code when a
helper or a constant changes elsewhere. It also fails on import where no folder can be written.
"""

import ast
import hashlib
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

_ROOT = Path(__file__).parents[2]
_COMPILERS = ("numba", "llvmlite", "occamlab._simd")


def cached_jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`njit(cache=True, nogil=True, **options)`, compiled again when one of its sources changes."""
    if function is None:
        return partial(cached_jit, **options)
    dispatcher: Any = njit(nogil=True, **options)(function)
    try:
        dispatcher._cache = _Cache(function)
    except (RuntimeError, OSError):
        _warn_once()
    return dispatcher


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._digest = _digest(Path(function.__code__.co_filename))

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), self._digest)

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError:  # a full disk, say
            _warn_once()


def sources(file: Path) -> set[Path]:
    """This file, the modules of occamlab that it imports, and so on through those that compile."""
    found, waiting = {file}, [file]
    while waiting:
        for module in set(_files(_imports(waiting.pop()))) - found:
            found.add(module)
            if any(name.startswith(_COMPILERS) for name in _imports(module)):
                waiting.append(module)
    return found


@cache
def _digest(file: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources(file)))).digest()


@cache
def _imports(file: Path) -> list[str]:
    """The dotted names that a file imports at its top level."""
    names = []
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [start + alias.name for alias in node.names]
    return names


def _files(names: list[str]) -> Iterator[Path]:
    for name in names:
        if name.startswith("occamlab."):
            path = _ROOT.joinpath(*name.split("."))
            homes = path.with_suffix(".py"), path.parent.with_suffix(".py")
            yield next(filter(Path.is_file, homes), path.parent / "__init__.py")


@cache
def _warn_once() -> None:
    warnings.warn(
        "occamlab cannot save its compiled code, so every run will compile it again. Set "
        "NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=1,
    )
