"""Opening the user's files, so that every failure names the file and the cause."""

import codecs
import gzip
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from occamlab.data import limits
from occamlab.errors import InputError
from occamlab.messages import counted

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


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


def read_bytes(path: Path) -> bytes:
    """A file's content, decompressed if it is gzipped: browsers do not always keep the suffix."""
    with reading(path, "readable"), path.open("rb") as file:
        limits.check_bytes(path, path.stat().st_size)
        is_gzip = file.peek(3)[:3] == b"\x1f\x8b\x08"
        stream = gzip.GzipFile(fileobj=file) if is_gzip else file
        blocks, size = [], 0
        while block := stream.read(1 << 22):
            limits.check_bytes(path, size := size + len(block))
            blocks.append(block)
        return b"".join(blocks)


def read_characters(path: Path, kind: str, advice: str = "") -> tuple[str, list[str]]:
    """A file's text, with every line ending in a line feed, and notes on its encoding."""
    content = read_bytes(path)
    declared = next((name for bom, name in _BOMS.items() if content.startswith(bom)), None)
    start = content[:2000]
    if declared is None and start.count(0) > len(start) / 20:  # spaces, in any alphabet
        declared = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    notes = []
    with reading(path, kind):
        text = content.decode(declared or "utf-8", errors="strict" if declared else "replace")
    damaged = 0 if declared else text.count("\ufffd") - content.count("\ufffd".encode())
    if damaged and 2 * damaged > len(text) - len(text.encode("ascii", errors="ignore")):
        text = content.decode("cp1252", errors="surrogateescape")
        text = text.translate({0xDC00 + byte: byte for byte in range(128, 160)})  # its five gaps
        notes.append("The file is not UTF-8, and was read as Windows-1252.")
    elif damaged:
        notes.append(f"The file is not UTF-8 in {counted(damaged, 'place')}, read as U+FFFD.")
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    if binary := re.search("[\x00-\x06]", text):
        line = text.count("\n", 0, binary.start()) + 1
        raise InputError(
            f"{path} is damaged or is not {kind}: line {line} holds the control character "
            f"{binary[0]!r}. {advice}".strip()
        )
    return text.rstrip("\x1a"), notes  # how DOS ends a file
