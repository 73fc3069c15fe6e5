"""A function packed for other processes, which each unpack it once."""

import io
import pickle
import platform
import sys
import threading
import uuid
import warnings
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle

from occamlab._core.errors import InputError
from occamlab._core.version import VERSION
from occamlab.counts.running.cores import one_core

# A module that cannot be imported by its name holds, under this one, an object that imports it
# when unpickled, and has `find_in(module, name)`.
IMPORTER = "__occamlab_importer__"
_LIBRARIES = ("numpy", "scipy", "numba", "torch")
_unpacking = threading.Lock()
_latest: dict[str, Callable[[Any], Any]] = {}


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type | FunctionType):
            names = getattr(sys.modules.get(value.__module__), "__dict__", {})
            place = value.__module__, value.__name__
            if IMPORTER in names and names.get(place[1]) is value:
                return names[IMPORTER].find_in, place
        return super().reducer_override(value)


def pack(value: object) -> bytes:
    """Unlike pickle, this carries the code of lambdas, local classes and `__main__`."""
    try:
        _Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()
    except Exception as error:  # a user's __reduce__ may raise anything
        raise InputError(
            f"The model cannot be sent to another process ({error}). Remove what cannot be "
            "pickled, such as a lock or an open file, or leave out the executor to use threads."
        ) from error


class Parcel:
    """The function's pickle, or a file that holds it. `open` reads what `deliver` returns."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.contents: bytes | Path = pack(function)
        self.name = uuid.uuid4().hex
        self.versions = _versions()
        self._machines = {_machine()}

    def __sizeof__(self) -> int:  # Dask plans transfers by it
        return sys.getsizeof(self.contents)

    def store(self, folder: Path) -> None:
        """For workers on this machine: each then reads it once, and tasks stay small."""
        assert isinstance(self.contents, bytes)
        (folder / self.name).write_bytes(self.contents)
        self.contents = folder / self.name

    def open(self, reply: tuple[tuple[str, ...], bytes]) -> Any:
        machine, result = reply
        if machine not in self._machines:
            self._machines.add(machine)
            pairs = zip(machine, _machine(), strict=True)
            unlike = ", ".join(f"{there} (here {here})" for there, here in pairs if there != here)
            warnings.warn(
                f"A worker has {unlike}. Its draws follow the same law, but the same seed may "
                "not give the same numbers again.",
                RuntimeWarning,
                stacklevel=2,
            )
        return pickle.loads(result)


def deliver(parcel: Parcel, item: bytes) -> tuple[tuple[str, ...], bytes]:
    """One task, as a worker runs it."""
    function = _unpacked(parcel)
    with one_core():
        return _machine(), cloudpickle.dumps(function(pickle.loads(item)))


def _unpacked(parcel: Parcel) -> Callable[[Any], Any]:
    with _unpacking:
        if parcel.name not in _latest:
            if len(_latest) > 1:  # the one before stays, since two runs may share the workers
                del _latest[next(iter(_latest))]
            _latest[parcel.name] = _load(parcel)
        return _latest[parcel.name]


def _load(parcel: Parcel) -> Callable[[Any], Any]:
    if parcel.versions != _versions():
        raise InputError(
            f"A worker has {_versions()}, but this process has {parcel.versions}. Start the "
            "workers from the same environment."
        )
    contents = parcel.contents
    try:
        return pickle.loads(contents if isinstance(contents, bytes) else contents.read_bytes())
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A worker cannot load the model ({error}). Install the module that defines it on "
            "the workers, or add its folder to their PYTHONPATH."
        ) from error


def _versions() -> str:
    """What must match, since pickles hold Python's bytecode and occamlab's private classes."""
    python = ".".join(platform.python_version_tuple()[:2])
    return f"occamlab {VERSION} on Python {python}"


@cache
def _machine() -> tuple[str, ...]:
    """What may change the rounding, or the stream of random numbers."""
    from llvmlite.binding import get_host_cpu_name

    libraries = (f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    return (f"processor {get_host_cpu_name()}", *libraries)
