"""The file formats of MNIST (idx) and CIFAR (fixed-length records, or pickles)."""

import io
import math
import pickle
import struct
from pathlib import Path
from typing import Any

import numpy as np

from occamlab._core.errors import InputError
from occamlab.data.readers.opening import read_bytes, reading

CIFAR_SHAPE = (3, 32, 32)


def read_idx(path: Path, dimensions: int) -> np.ndarray:
    content = read_bytes(path)
    start = 4 + 4 * dimensions
    if len(content) < start or content[:4] != bytes([0, 0, 8, dimensions]):
        raise InputError(f"{path} is truncated, damaged or not an idx{dimensions} file of bytes.")
    shape = struct.unpack_from(f">{dimensions}I", content, 4)
    if len(content) - start != math.prod(shape):
        raise InputError(
            f"{path} is truncated or damaged: its header promises {math.prod(shape):,} bytes of "
            f"data, but it holds {len(content) - start:,}."
        )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read_cifar(path: Path, label_keys: tuple[str, ...], key: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and the labels called `key`. A binary record starts with a byte per label key."""
    if ".bin" not in path.suffixes:
        batch = read_pickle(path)
        with reading(path, "a CIFAR batch"):
            _, shape, _, fortran, stored = batch["data"].state
            pixels = np.frombuffer(stored, np.uint8).reshape(shape, order="F" if fortran else "C")
            return pixels.reshape(-1, *CIFAR_SHAPE), np.array(batch[key], np.int64)
    content = read_bytes(path)
    length = len(label_keys) + math.prod(CIFAR_SHAPE)
    if not content or len(content) % length:
        raise InputError(
            f"{path} is truncated or damaged: {len(content):,} bytes is not a whole number of "
            f"{length:,}-byte images."
        )
    records = np.frombuffer(content, np.uint8).reshape(-1, length)
    pixels = records[:, len(label_keys) :].reshape(-1, *CIFAR_SHAPE)
    return pixels, records[:, label_keys.index(key)]


def read_pickle(path: Path) -> dict[str, Any]:
    """A pickled dictionary of plain values and byte arrays. Nothing that it names is run."""
    with reading(path, "a CIFAR pickle"):
        content = _DataUnpickler(io.BytesIO(read_bytes(path)), encoding="bytes").load()
        return {k.decode() if isinstance(k, bytes) else k: v for k, v in content.items()}


class _StandIn:
    """Keeps the state of an array or its type, so that the file never drives NumPy's unpickling."""

    def __init__(self, *_: object, state: object = None) -> None:
        self.state = state

    def __setstate__(self, state: object) -> None:
        self.state = state


def _byte_type(code: str | bytes, *_: object) -> _StandIn:
    if code not in ("u1", b"u1"):
        raise pickle.UnpicklingError(f"it holds an array of {code!r}, not of bytes")
    return _StandIn()


def _from_buffer(content: bytes, dtype: object, shape: tuple[int, ...], order: str) -> _StandIn:
    return _StandIn(state=(1, shape, dtype, order == "F", content))


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            ("numpy", "dtype"): _byte_type,
            ("numpy", "ndarray"): _StandIn,
            ("numpy", "_reconstruct"): _StandIn,
            ("numpy", "_frombuffer"): _from_buffer,
            ("_codecs", "encode"): lambda text, _: text.encode("latin-1"),
            ("__builtin__", "bytes"): lambda: b"",
        }
        if (key := (module.partition(".")[0], name)) not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which is refused")
        return stand_ins[key]
