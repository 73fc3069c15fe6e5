"""Importing the Python file that holds a user's model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint
from occamlab._core.messages import listing
from occamlab._core.seeds import generator
from occamlab.counts.running.pickling import IMPORTER
from occamlab.models.drawing.randomness import borrowed_generators
from occamlab.models.running.failures import explain

_siblings: dict[str, Path] = {}  # modules that model files have imported from their own folders


@dataclass(frozen=True)
class ModelFile:
    """An imported file. Unpickling one imports it, so its classes can be unpickled after it."""

    path: Path
    module: ModuleType
    text: bytes = field(repr=False)  # travels too: a worker may not see the file, or see it edited

    def __reduce__(self) -> tuple[Any, ...]:
        return import_file, (self.path, self.text)

    def find(self, name: str) -> Any:
        if name and hasattr(self.module, name):
            return getattr(self.module, name)
        defined = [
            key
            for key, value in vars(self.module).items()
            if isinstance(value, nn.Module)
            or (callable(value) and getattr(value, "__module__", None) == self.module.__name__)
        ]
        problem = f"has no {name!r}" if name else f"needs a name, as in {self.path.name}:build"
        raise InputError(
            f"{self.path.name} {problem}. It defines {listing(defined, 8) or 'no function'}."
        )

    @contextmanager
    def importable_siblings(self) -> Iterator[None]:
        folder, known = self.path.parent, set(sys.modules)
        sys.path.insert(0, str(folder))
        try:
            yield
        finally:
            if str(folder) in sys.path:
                sys.path.remove(str(folder))
            for name in set(sys.modules) - known:
                top = name.partition(".")[0]
                beside = (folder / f"{top}.py").is_file() or (folder / top).is_dir()
                if beside and top not in known:
                    _siblings[name] = folder


def import_file(path: Path, text: bytes | None = None) -> ModelFile:
    try:
        if text is None:
            path = path.expanduser().resolve()
            text = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from None
    name = "_occamlab_model_" + fingerprint(str(path), text.hex())
    with borrowed_generators(generator(0)):  # scripts often seed themselves
        if name not in sys.modules:
            _execute(ModelFile(path, ModuleType(name), text))
        return ModelFile(path, sys.modules[name], text)


def _execute(file: ModelFile) -> None:
    for sibling, folder in list(_siblings.items()):
        if folder != file.path.parent:  # two projects may each have a layers.py
            sys.modules.pop(sibling, None)
            del _siblings[sibling]
    invalidate_caches()
    file.module.__file__ = str(file.path)
    vars(file.module)[IMPORTER] = file
    sys.modules[file.module.__name__] = file.module
    try:
        with file.importable_siblings(), redirect_stdout(sys.stderr):
            exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(file.module))
    except BaseException as error:
        del sys.modules[file.module.__name__]
        if not isinstance(error, Exception | SystemExit):
            raise
        raise InputError(f"Importing {file.path.name} failed: {explain(error)}.") from error
