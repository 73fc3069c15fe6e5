"""A column as its distinct values, with one spelling each and without those that mean "missing"."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from occamlab.data.labels import spell
from occamlab.data.readers import cells

_MARKERS = pa.array(sorted(cells.MISSING_NUMBER))


@dataclass(frozen=True, eq=False)
class Categories:
    """`codes` has each row's index into `levels`, or -1 if it is missing."""

    codes: np.ndarray
    levels: pa.Array

    @classmethod
    def of(cls, column: Any, kept: Collection[str] | None = None) -> Self:
        """`kept` settles which of the words that can mean "missing" are categories."""
        coded = column.dictionary_encode()
        coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
        levels = coded.dictionary
        if levels.type != pa.string() or not pc.all(pc.string_is_ascii(levels)).as_py():
            spelled = map(spell, levels.to_numpy(zero_copy_only=False))
            levels = pa.array(map(cells.tidy, spelled), pa.string())
        trimmed = pc.ascii_trim_whitespace(levels)
        codes = np.asarray(coded.indices.cast(pa.int32()).fill_null(-1))
        markers = _markers(trimmed, kept, pa.types.is_dictionary(column.type))
        if not len(markers) and trimmed == coded.dictionary:
            return cls(codes, levels)
        merged = pc.if_else(pc.is_in(trimmed, markers), None, trimmed).dictionary_encode()
        return cls(np.append(merged.indices.fill_null(-1), np.int32(-1))[codes], merged.dictionary)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    def used(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.codes + 1)[1:])

    @cached_property
    def sample(self) -> list[str]:
        return self.spaced(200)

    def spaced(self, rows: int) -> list[str]:
        """The values of about this many rows, from all over the column."""
        codes = self.codes[self.codes >= 0]
        return self.levels.take(codes[:: 1 + len(codes) // rows]).to_pylist()

    def kept(self) -> list[str]:
        """The categories that could have meant "missing"."""
        return self.levels.filter(pc.is_in(pc.ascii_lower(self.levels), _MARKERS)).to_pylist()

    def spread(self, values: Any, missing: Any = np.nan) -> np.ndarray:
        """A value for each row, from one for each level."""
        return np.append(values, missing)[self.codes]


def _markers(levels: pa.Array, kept: Collection[str] | None, is_declared: bool) -> pa.Array:
    """The spellings that mean "missing" in a column with these distinct values."""
    is_suspect = pc.is_in(pc.ascii_lower(levels), _MARKERS)
    suspects = set(levels.filter(is_suspect).to_pylist())
    others = levels.filter(pc.invert(is_suspect))[:200].to_pylist() if suspects else []
    if kept is not None:
        suspects -= set(kept)
    elif others and not is_declared and all(map(cells.is_number, others)):
        if all(re.fullmatch("[1-9]", other) for other in others):
            suspects -= {"none", "None", "NONE"}  # beside 1, 2 and 3, but no 0, that is an answer
    else:
        suspects = {s for s in suspects if s.lower() in cells.MISSING} - {"Na", "Nan", "Nat"}
        if all(re.fullmatch("[A-Z]{2,5}", other) for other in others):
            suspects -= {"NA"}  # one more region or country
    return pa.array(suspects, pa.string())
