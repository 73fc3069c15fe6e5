"""A package's names that load on first use."""

import ast
import random
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import getsource
from types import ModuleType
from typing import Any


def lazy_names(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__`, which serve what a package imports under `if TYPE_CHECKING`.

    So a name's home is written once, where type checkers and editors read it too.
    """
    module = sys.modules[package]

    @cache
    def homes() -> dict[str, str]:
        blocks = (node for node in ast.parse(getsource(module)).body if isinstance(node, ast.If))
        lines = (node for block in blocks for node in block.body)
        imports = (node for node in lines if isinstance(node, ast.ImportFrom))
        return {alias.name: str(node.module) for node in imports for alias in node.names}

    def load(name: str) -> Any:
        home = None if name.startswith("__") else homes().get(name)  # `getsource` asks for one
        if home is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if home == package:
            return _imported(f"{package}.{name}")
        return getattr(_imported(home), name)

    def names() -> list[str]:
        return sorted({*module.__all__, *(name for name in vars(module) if name.endswith("__"))})

    return load, names


def _imported(name: str) -> ModuleType:
    """Rich draws from `random` as it is imported, which may be after the caller has seeded that."""
    if name in sys.modules:
        return import_module(name)
    state = random.getstate()
    try:
        return import_module(name)
    finally:
        random.setstate(state)
