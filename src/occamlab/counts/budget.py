"""The memory that counts may use."""

import re
from typing import Any

from occamlab._core.arguments import real_number
from occamlab._core.errors import InputError

DEFAULT_MEMORY = 2 * 10**9
_SMALLEST = 10**6
_SIZE = re.compile(r"(\d+\.?\d*(?:e\d\d?)?|\.\d+)\s*(?:([kmgt])(i?))?b?")


def memory_bytes(memory: Any) -> int:
    """A budget given in bytes or as text; None is the default.

    >>> memory_bytes("2GB"), memory_bytes("1.5 MiB")
    (2000000000, 1572864)
    """
    if memory is None:
        return DEFAULT_MEMORY
    if not isinstance(memory, str):
        size = real_number("memory", memory)
    elif match := _SIZE.fullmatch(memory.strip().lower()):
        power = " kmgt".index(match[2] or " ")
        size = float(match[1]) * (1024 if match[3] else 1000) ** power
    else:
        raise InputError(f"memory is a size such as 2GB or 500MB, not {memory!r}.")
    if size < _SMALLEST:
        raise InputError(f"memory must be at least 1MB, not {memory!r}. Give a unit, as in 2GB.")
    return int(size)


def room_for_rows(memory: int) -> int:
    """The bytes of rows to hold at once. The rest is for sorting them, and for the libraries."""
    return memory // 8
