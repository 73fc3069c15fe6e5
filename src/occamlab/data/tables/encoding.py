"""From typed columns to network inputs: fitted on some rows, applied to any."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from occamlab.data import limits
from occamlab.data.labels import lookalikes, spell
from occamlab.data.tables.columns import Column
from occamlab.errors import InputError
from occamlab.messages import counted, listing, quoted

_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|index|idx|row|#|nr|no|unnamed \d+"
    r"|(sample|row|record|serial|case|patient|customer|subject|account|order)( code)? "
    r"(number|no|nr|num|#)"
)
_PROSE_NAME = re.compile(r"(.* )?(comment|note|remark|description|review|text)s?")
_UNUSABLE = {
    "date": "dates or times",
    "nested": "lists or records",
    "row number": "identifiers",
    "prose": "free text",
}


@dataclass(frozen=True)
class _Standardized:
    name: str
    median: float
    mean: float
    deviation: float

    @classmethod
    def fit(cls, column: Column) -> Self:
        numbers = column.numbers()
        # A power of two divides exactly, and keeps the squares within float64.
        size = np.ldexp(0.5, np.frexp(np.nanmax(np.abs(numbers)))[1])
        median = np.nanmedian(numbers / size)
        filled = np.nan_to_num(numbers / size, nan=median)
        return cls(column.name, median * size, filled.mean() * size, filled.std() * size)

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def write(self, column: Column, out: np.ndarray) -> int:
        """Fill `out`, and return how many cells were imputed."""
        if column.values is None and len(column.used()):
            raise InputError(
                f"Column {quoted(self.name)} holds numbers in the training set, but not in the "
                f"test set: {listing(column.levels, 5)}."
            )
        numbers = column.numbers()
        with np.errstate(over="ignore"):
            out[:, 0] = (np.nan_to_num(numbers, nan=self.median) - self.mean) / self.deviation
        if not np.isfinite(out).all():
            raise InputError(f"Column {quoted(self.name)} has a value too large for float32.")
        return int(np.isnan(numbers).sum())


@dataclass(frozen=True)
class _OneHot:
    name: str
    categories: tuple[str | None, ...]  # None stands for a missing value

    @classmethod
    def fit(cls, column: Column) -> Self:
        names = sorted({spell(level) for level in column.levels[column.used()]})
        if len(names) > limits.MAX_CATEGORIES:
            raise InputError(
                f"Column {quoted(column.name)} has {len(names):,} categories, past the limit of "
                f"{limits.MAX_CATEGORIES:,} for one-hot encoding. Group them, or remove the column."
            )
        return cls(column.name, (*names, None) if (column.codes < 0).any() else tuple(names))

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={'(missing)' if c is None else c}" for c in self.categories]

    def write(self, column: Column, out: np.ndarray) -> int:
        """Fill `out`, and return how many cells had a category not seen in fitting."""
        index = {category: i for i, category in enumerate(self.categories)}
        positions = np.array([index.get(text, -1) for text in (*column.texts(), None)])[
            column.codes
        ]
        known = positions >= 0
        out[known, positions[known]] = 1
        return int((~known).sum())


@dataclass(frozen=True)
class Encoding:
    """Which columns become inputs, and how."""

    encoders: tuple[_Standardized | _OneHot, ...]
    notes: tuple[str, ...]

    @classmethod
    def fit(cls, columns: Sequence[Column]) -> Self:
        encoders: list[_Standardized | _OneHot] = []
        left_out = defaultdict(list)
        for column in columns:
            if reason := _reason_to_leave_out(column):
                left_out[reason].append(column.name)
            else:
                encoders.append((_OneHot if column.values is None else _Standardized).fit(column))
        notes = [f"Left out as {why}: {listing(names, 30)}." for why, names in left_out.items()]
        one_hot = [encoder for encoder in encoders if isinstance(encoder, _OneHot)]
        if one_hot:
            notes.append(f"One-hot encoded: {listing((encoder.name for encoder in one_hot), 30)}.")
        if gaps := [encoder.name for encoder in one_hot if None in encoder.categories]:
            notes.append(f"A missing value is a category of its own in {listing(gaps, 30)}.")
        for encoder in one_hot:
            if alike := listing(lookalikes(filter(None, encoder.categories))):
                notes.append(
                    f"In {quoted(encoder.name)}, these look alike but are kept apart: {alike}."
                )
        return cls(tuple(encoders), tuple(notes))

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for encoder in self.encoders for name in encoder.feature_names)

    def scaling(self, rows: str) -> str:
        parts = {
            _Standardized: f"numbers were scaled to mean 0 and standard deviation 1 over {rows}",
            _OneHot: "categories are 0 or 1",
        }
        used = {type(encoder) for encoder in self.encoders}
        return "; ".join(text for kind, text in parts.items() if kind in used).capitalize() + "."

    def require_features(self, table: str) -> None:
        if not self.encoders:
            raise InputError(f"No usable input column in {table}. {' '.join(self.notes)}".strip())

    def apply(self, columns: Sequence[Column]) -> tuple[np.ndarray, list[str]]:
        """Inputs for these rows, and notes on the cells that had to be filled in."""
        by_name = {column.name: column for column in columns}
        if absent := [encoder.name for encoder in self.encoders if encoder.name not in by_name]:
            raise InputError(f"The test set lacks the columns {listing(absent)}.")
        shape = (len(columns[0].codes), len(self.feature_names))
        limits.check_values(
            f"With {shape[1]:,} inputs after encoding, the table", shape[0] * shape[1]
        )
        x = np.zeros(shape, dtype=np.float32)
        changed: defaultdict[type, dict[str, int]] = defaultdict(dict)
        start = 0
        for encoder in self.encoders:
            stop = start + len(encoder.feature_names)
            if count := encoder.write(by_name[encoder.name], x[:, start:stop]):
                changed[type(encoder)][encoder.name] = count
            start = stop
        actions = {
            _Standardized: "Imputed {} with the column's median, in {}.",
            _OneHot: "Encoded {} as zeros, for a category not seen in training, in {}.",
        }
        return x, [
            actions[kind].format(counted(sum(counts.values()), "cell"), listing(counts, 30))
            for kind, counts in changed.items()
        ]


def _reason_to_leave_out(column: Column) -> str | None:
    if column.kind in _UNUSABLE:
        return _UNUSABLE[column.kind]
    used = column.used()
    present = int((column.codes >= 0).sum())
    if not present:
        return "empty"
    named_as_id = _ID_NAME.fullmatch(column.words) and len(used) > min(20, max(2, present / 2))
    if column.values is not None:
        values = column.values[used]
        if values.min() == values.max():
            return "constant"
        return "identifiers" if named_as_id and (values % 1 == 0).all() else None
    if len(used) == 1:
        return "constant" if present == len(column.codes) else None
    texts = [spell(level) for level in column.levels[used[:1000]]]
    length = np.mean([len(text.split()) for text in texts])
    sentences = np.mean([text.endswith((".", "!", "?")) for text in texts]) > 0.5
    seldom_repeats = len(used) > max(10, present / 2) or len(used) == present >= 5
    if length >= 3 and len(used) > 2 and (sentences or _PROSE_NAME.fullmatch(column.words)):
        return "free text"
    if named_as_id:
        return "identifiers"
    return "identifiers or free text (few values repeat)" if seldom_repeats else None
