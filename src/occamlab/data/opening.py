"""Opening the user's files, so that every failure names the file and the cause."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from occamlab.data import limits
from occamlab.errors import InputError


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: permission denied.") from error
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or too large for this computer's memory.") from error
    except Exception as error:  # zip, XML, Arrow and pickle parsers share no narrower base class
        cause = str(error).partition("\n")[0].rstrip(".")[:200] or type(error).__name__
        raise InputError(f"{path} is truncated, damaged or not {kind} ({cause}).") from error


def read_bytes(path: Path, limit: int = limits.MAX_VALUES) -> bytes:
    """A file's content, decompressed if it is gzipped: browsers do not always keep the suffix."""
    with reading(path, "readable"), path.open("rb") as file:
        is_gzip = file.peek(3)[:3] == b"\x1f\x8b\x08"
        stream = gzip.GzipFile(fileobj=file) if is_gzip else file
        content = bytearray()
        while block := stream.read(1 << 22):
            content += block
            if len(content) > limit:
                raise InputError(f"{path} is past the limit of {limit:,} bytes.")
        return bytes(content)
