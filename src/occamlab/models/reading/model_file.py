"""Importing the Python file that holds a user's model.

The file gets a name of its own, and the modules that it imports from its folder are its own too,
since two projects may each have a layers.py. A worker is sent the file's text and runs it, so
what the file sets up need not be picklable.

Between calls a neighbour can be imported, as `forward` and pickle may need, unless its name could
mean two files. Then such an import fails, and never finds the wrong one.
"""

import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from occamlab._core.errors import InputError
from occamlab._core.fingerprints import fingerprint
from occamlab._core.messages import listing
from occamlab._core.seeds import generator
from occamlab.counts.running.pickling import IMPORTER
from occamlab.models.drawing.randomness import GLOBAL_STATE_LOCK, borrowed_generators
from occamlab.models.running.failures import explain

_IMPORTS = re.compile(rb"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class ModelFile:
    """`modules` holds the neighbours that it has imported, and `texts` all that was run."""

    path: Path
    name: str
    modules: dict[str, ModuleType] = field(default_factory=dict)
    texts: dict[Path, bytes] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.path, self.name, self.texts)

    def find_in(self, module: str, name: str) -> Any:
        with self.neighbors():
            return getattr(import_module(module), name)

    def find(self, name: str) -> Any:
        names = vars(sys.modules[self.name])
        if name in names:
            return names[name]
        defined = [
            key
            for key, value in names.items()
            if isinstance(value, nn.Module)
            or (callable(value) and getattr(value, "__module__", None) == self.name)
        ]
        problem = f"has no {name!r}" if name else f"needs a name, as in {self.path.name}:build"
        raise InputError(
            f"{self.path.name} {problem}. It defines {listing(defined, 8) or 'no function'}."
        )

    @contextmanager
    def neighbors(self) -> Iterator[None]:
        """While the file's code runs, the names of the files beside it mean those files."""
        folder = self.path.parent
        with GLOBAL_STATE_LOCK:
            for name, module in _shown.items():
                if sys.modules.get(name) is module and module is not self.modules.get(name):
                    del sys.modules[name]
            others, setting = dict(sys.modules), sys.dont_write_bytecode
            sys.modules.update(self.modules)
            sys.path.insert(0, str(folder))
            sys.dont_write_bytecode = True  # which would hide an edit made within the second
            try:
                yield
            finally:
                sys.dont_write_bytecode = setting
                if str(folder) in sys.path:
                    sys.path.remove(str(folder))
                self._take_back(others)
                _show_unambiguous({**_imported, self.path: self}.values())

    def _take_back(self, others: dict[str, ModuleType]) -> None:
        """Leave the process the modules that it had, and any libraries that were loaded since."""
        new = {
            name: sys.modules[name]
            for name in sys.modules.keys() - others.keys() - self.modules.keys()
            if (top := name.partition(".")[0]) not in others or top in self.modules
            if _lies_in(self.path.parent, top)
        }
        self.modules.update(new)
        for module in new.values():
            vars(module)[IMPORTER] = self
        for name in self.modules:
            sys.modules.pop(name, None)
        sys.modules.update({name: others[name] for name in self.modules if name in others})
        for source in filter(None, (vars(module).get("__file__") for module in new.values())):
            text = Path(source).read_bytes()
            if self.texts.setdefault(Path(source), text) != text:  # on a worker
                self.modules.clear()
                raise InputError(f"{source} has been edited since the model was read.")


_imported: dict[Path, ModelFile] = {}
_shown: dict[str, ModuleType] = {}  # the neighbours that are in sys.modules between calls


def _show_unambiguous(files: Collection[ModelFile]) -> None:
    for name, module in _shown.items():
        if sys.modules.get(name) is module:
            del sys.modules[name]
    _shown.clear()
    folders = {file.path.parent for file in files}
    for file in files:
        for name, module in file.modules.items():
            top = name.partition(".")[0]
            rivals = (_is_beside(folder, top) for folder in folders - {file.path.parent})
            if top not in sys.modules and not any(rivals):
                _shown[name] = module
    sys.modules.update(_shown)


def import_file(path: Path) -> ModelFile:
    """It runs once, and again if it or one of its neighbours has been edited."""
    try:
        path = path.expanduser().resolve()
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model file {path}: {error.strerror}.") from None
    with borrowed_generators(generator(0)):  # scripts often seed themselves
        texts = _imported[path].texts if path in _imported else {}
        if not texts or not all(p.is_file() and p.read_bytes() == texts[p] for p in texts):
            _imported[path] = _execute(path, {path: text})
        return _imported[path]


def _received(path: Path, name: str, texts: dict[Path, bytes]) -> ModelFile:
    """The file as the sender read it, whatever is on the disk now."""
    with borrowed_generators(generator(0)):
        known = getattr(sys.modules.get(name), IMPORTER, None)
        return known if known and known.texts == texts else _execute(path, texts)


def _execute(path: Path, texts: dict[Path, bytes]) -> ModelFile:
    text = texts[path]
    file = ModelFile(path, "_occamlab_model_" + fingerprint(str(path), text.hex()), {}, texts)
    module = sys.modules[file.name] = ModuleType(file.name)
    module.__file__ = str(path)
    vars(module)[IMPORTER] = file
    invalidate_caches()
    try:
        with file.neighbors(), redirect_stdout(sys.stderr):
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del vars(module)[IMPORTER]
        raise InputError(f"Importing {path.name} failed: {explain(error)}.") from error
    for imported in {each.decode() for each in _IMPORTS.findall(b"\n".join(file.texts.values()))}:
        is_foreign = imported in sys.modules and not _lies_in(path.parent, imported)
        if is_foreign and _is_beside(path.parent, imported):
            warnings.warn(
                f"{path.name} gets the {imported!r} that this process had imported already, not "
                "the one beside it. Rename one of the two.",
                stacklevel=2,
            )
    return file


def _is_beside(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()


def _lies_in(folder: Path, name: str) -> bool:
    found = vars(sys.modules[name]) if sys.modules.get(name) else {}
    places = found.get("__path__") or [found.get("__file__") or ""]
    return any(Path(place).parent == folder for place in places)
