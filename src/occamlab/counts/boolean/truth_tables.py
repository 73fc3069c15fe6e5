"""Boolean functions of n variables as their 2^n values, with x1 most significant."""

import re
from typing import Any

import numpy as np

from occamlab._core.arguments import numeric_array
from occamlab._core.errors import InputError

MAX_VARIABLES = 20
DONT_CARE = -1


def read_table(
    table: Any, *, dont_cares: bool = False, max_variables: int = MAX_VARIABLES
) -> np.ndarray:
    """A string such as "01-1", or an array, as a new int8 array with -1 where any value will do.

    Blanks in a string are skipped. An array marks its don't-cares by a mask (`numpy.ma`), never
    by -1, so that labels of -1 and +1 are refused and not misread.

    >>> read_table("01-1", dont_cares=True).tolist()
    [0, 1, -1, 1]
    """
    values = (_from_text if isinstance(table, str) else _from_array)(table, dont_cares)
    check_length(len(values), max_variables)
    return values


def check_length(length: int, max_variables: int) -> None:
    if length < 2:
        raise InputError(f"A truth table has at least 2 values; this one has {length}.")
    n = length.bit_length() - 1
    if length != 2**n:
        raise InputError(
            f"A truth table's length is a power of two, such as {2**n:,} or {2 ** (n + 1):,}; "
            f"this one has {length:,} values."
        )
    if n > max_variables:
        raise InputError(
            f"The truth table has n={n} variables ({length:,} values), "
            f"past the limit of n={max_variables}."
        )


def variable_count(values: np.ndarray) -> int:
    """n, for a table or for an array with one in each row."""
    return int(values.shape[-1]).bit_length() - 1


def spell_table(values: np.ndarray) -> str:
    return np.frombuffer(b"01-", np.uint8)[values.astype(np.int8)].tobytes().decode()


def _from_text(text: str, dont_cares: bool) -> np.ndarray:
    if stray := re.search(r"[^01\s-]" if dont_cares else r"[^01\s]", text):
        symbols = "0, 1 and - (don't care)" if dont_cares else "0 and 1"
        raise InputError(
            f"A truth table is written with {symbols}; position {stray.start()} is {stray[0]!r}."
        )
    codes = np.frombuffer("".join(text.split()).encode(), np.int8)
    return np.where(codes == ord("-"), np.int8(DONT_CARE), codes - ord("0"))


def _from_array(table: Any, dont_cares: bool) -> np.ndarray:
    masked = np.ma.is_masked(table)
    if masked and not dont_cares:
        raise InputError("The truth table has masked values, but every value is needed here.")
    array = numeric_array("The truth table", table.filled(0) if masked else table)
    if array.ndim != 1:
        raise InputError(
            f'A truth table is a string such as "0110" or a 1-D array, not of shape {array.shape}.'
        )
    if (strays := np.flatnonzero((array != 0) & (array != 1))).size:
        hint = " Mark don't-cares with numpy.ma, or with - in a string." if dont_cares else ""
        raise InputError(
            f"A truth table holds 0 and 1; position {strays[0]} is {array[strays[0]]}.{hint}"
        )
    values = array.astype(np.int8)
    if masked:
        values[table.mask] = DONT_CARE
    return values
