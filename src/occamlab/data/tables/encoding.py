"""From columns to a network's inputs: fitted on some rows, and applied to any."""

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from occamlab.data import limits
from occamlab.data.labels import lookalikes
from occamlab.data.opening import reading
from occamlab.data.tables.columns import Column, Reading, Text, read_column
from occamlab.data.tables.formats import read_table
from occamlab.data.tables.table import Table, from_frame, in_parallel, is_frame
from occamlab.data.tokens import tokenize
from occamlab.errors import InputError
from occamlab.files import replacing, require_known_format
from occamlab.messages import counted, listing, quoted

FORMAT = 1
# One column of text takes at most this many numbers of x, so that memory follows the file's size.
_ROOM, _FEWEST, _MOST = 25_000_000, 64, 1000
_SIGNS, _WORDS = 32, 200
_METHODS = {
    "one-hot": "One-hot encoded",
    "signs": f"Each of the many categories has a code of {_SIGNS} signs in",
    "words": "Encoded by their commonest words",
}


class Step(NamedTuple):
    """`fitted` is the median, mean and deviation; or categories or words, with None for missing."""

    column: str
    part: str
    method: str
    fitted: list[Any]

    @property
    def names(self) -> list[str]:
        if self.method == "scale":
            return [self.column + self.part]
        if self.method == "signs":
            return [f"{self.column} (sign {index + 1})" for index in range(_SIGNS)]
        joint = "=" if self.method == "one-hot" else " has "
        return [f"{self.column}{joint}{'(missing)' if v is None else v}" for v in self.fitted]


@dataclass(frozen=True)
class Encoding:
    """How a table's columns become `x`, as plain data. A table's `Dataset` has one as `encoding`.

    >>> import pandas as pd
    >>> from occamlab.data import load
    >>> data = load(pd.DataFrame({"mass": ["1 kg", "3 kg"], "label": ["a", "b"]}))
    >>> data.encoding.apply(pd.DataFrame({"mass": ["5 kg"]})).tolist()
    [[3.0]]
    """

    readings: dict[str, Reading]
    steps: list[Step]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for step in self.steps for name in step.names)

    def apply(self, rows: Any) -> np.ndarray:
        """The inputs for a table of new rows. Columns are found by name, and others are ignored."""
        if not is_frame(rows) and not isinstance(rows, str | os.PathLike):
            raise InputError(f"rows must be a table or a path, not a {type(rows).__name__}.")
        table = from_frame(rows) if is_frame(rows) else read_table(Path(rows).expanduser())
        return self.encode(self.read(table), np.arange(len(table.lines)))[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path).expanduser()) as new:
            new.write_text(json.dumps({"kind": "encoding", "format": FORMAT, **asdict(self)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with reading(file := Path(path).expanduser(), "a saved encoding"):
            saved = json.loads(file.read_bytes())
            require_known_format(saved["format"], FORMAT, file)
            readings = {name: Reading(**each) for name, each in saved["readings"].items()}
            return cls(readings, [Step(*step) for step in saved["steps"]])

    def read(self, table: Table) -> dict[str, Column]:
        """The columns that the steps need, read as they were for fitting."""
        columns = {}
        for name, like in self.readings.items():
            if table.sparse and name not in table.cells:
                columns[name] = Column(like, {"": np.zeros(len(table.lines))})
                continue
            columns[name] = read_column(table, table.find(name), like)
            if (kind := columns[name].reading.kind) != like.kind and _is_filled(columns[name]):
                raise InputError(
                    f"Column {quoted(name)} holds {like.kind}s in the training set, "
                    f"but {kind}s in {table.name}."
                )
        return columns

    def encode(
        self, columns: Mapping[str, Column], rows: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        """The inputs for these rows, and notes on the cells that had to be filled in."""
        edges = np.cumsum([0, *(len(step.names) for step in self.steps)]).tolist()
        limits.check_values(f"With {edges[-1]:,} inputs after encoding, x", len(rows) * edges[-1])
        x = np.zeros((len(rows), edges[-1]), np.float32)

        def write(index: int) -> int:
            step, out = self.steps[index], x[:, edges[index] : edges[index + 1]]
            if (values := columns[step.column].parts.get(step.part)) is None:  # a shorter list
                return _write_numbers(step, np.full(len(rows), np.nan), out)
            return (_write_text if isinstance(values, Text) else _write_numbers)(
                step, values[rows], out
            )

        imputed, unseen = Counter[str](), Counter[str]()
        for step, count in zip(
            self.steps, in_parallel(write, range(len(self.steps)), len(rows)), strict=True
        ):
            (imputed if step.method == "scale" else unseen)[step.column] = count
        actions = {
            "Imputed {} with the column's median, in {}.": +imputed,
            "Encoded {} as zeros, for a category not seen in training, in {}.": +unseen,
        }
        return x, [
            a.format(counted(n.total(), "cell"), listing(n, 30)) for a, n in actions.items() if n
        ]


def fit_encoding(columns: Mapping[str, Column], rows: np.ndarray) -> tuple[Encoding, list[str]]:
    def fit(name: str) -> list[Step | str]:
        return [_step(name, part, values[rows]) for part, values in columns[name].parts.items()]

    steps, named = [], defaultdict(list)
    for (name, column), found in zip(
        columns.items(), in_parallel(fit, columns, len(rows)), strict=True
    ):
        steps += (kept := [step for step in found if isinstance(step, Step)])
        if not kept:
            named[f"Left out as {found[0] if found else 'binary data'}"].append(name)
        elif kept[0].method in _METHODS:
            named[_METHODS[kept[0].method]].append(name)
            if lookalikes(filter(None, kept[0].fitted[:_MOST])):
                named["Categories that look alike are kept apart in"].append(name)
        elif column.reading.kind != "number" or column.reading.unit:
            named[
                f"Read as {column.reading.kind}s{' with a unit' * bool(column.reading.unit)}"
            ].append(name)
    readings = {step.column: columns[step.column].reading for step in steps}
    return Encoding(readings, steps), [f"{a}: {listing(n, 30)}." for a, n in named.items()]


def _is_filled(column: Column) -> bool:
    values = column.parts.get("", np.zeros(1))
    return len(values.used()) > 0 if isinstance(values, Text) else not np.isnan(values).all()


def _step(name: str, part: str, values: np.ndarray | Text) -> Step | str:
    """How to encode these values, or why they cannot help."""
    if isinstance(values, Text):
        return _text_step(name, values)
    present = values[~gaps] if (gaps := np.isnan(values)).any() else values
    if not len(present):
        return "empty"
    if (low := present.min()) == (high := present.max()):
        if part or not gaps.any():
            return "constant"
        return Step(name, part, "scale", [float(not low), 0.0, float(low or 1)])  # a tick, or none
    # A power of two divides exactly, and keeps the squares within float64.
    size = np.ldexp(0.5, np.frexp(max(-low, high))[1])
    filled = values / size
    filled[gaps] = median = np.median(present / size, overwrite_input=True)
    return Step(
        name, part, "scale", [float(v * size) for v in (median, filled.mean(), filled.std())]
    )


def _text_step(name: str, text: Text) -> Step | str:
    used, present = text.used(), int(np.sum(text.codes >= 0))
    gap = [None] * (present < len(text.codes))
    if len(used) + len(gap) == 1:
        return "constant" if present else "empty"
    room = np.clip(_ROOM // len(text.codes), _FEWEST, _MOST)
    repeats = len(used) <= max(10, present / 2) and not len(used) == present >= 5
    if repeats and (len(used) <= room or np.mean([cell.count(" ") for cell in text.sample()]) < 3):
        categories = [*sorted(text.levels.take(used).to_pylist()), *gap]
        return Step(name, "", "one-hot" if len(used) <= room else "signs", categories)
    sample = text.sample(5000)
    fewest = max(5, len(sample) * len(text.codes) / present / 100)  # a hundredth of the rows
    counts = Counter(word for cell in sample for word in sorted(_words(cell)))
    common = [
        word for word, n in counts.most_common() if fewest <= n < len(sample)
    ]
    if not common and not gap:
        return "identifiers (no value or word is common)"
    return Step(name, "", "words", [*common[: min(room, _WORDS)], *gap])


def _words(text: str) -> set[str]:
    """A code such as C85 gives its letters apart."""
    tokens = tokenize(re.sub(r"(?i)\b([a-z]+)_?(\d+)\b", r"\1 \2", text))
    return {token for token in tokens if token[0].isalnum()}


def _write_numbers(step: Step, numbers: np.ndarray, out: np.ndarray) -> int:
    """Fill `out`, and return how many cells were imputed."""
    median, mean, deviation = step.fitted
    numbers[gaps := np.isnan(numbers)] = median
    with np.errstate(over="ignore"):
        out[:, 0] = scaled = ((numbers - mean) / deviation).astype(np.float32)
    if not np.isfinite(scaled).all():
        raise InputError(f"Column {quoted(step.column)} has a value too large for float32.")
    return int(np.count_nonzero(gaps))


def _write_text(step: Step, text: Text, out: np.ndarray) -> int:
    """Fill `out`, and return how many cells had a category not seen in fitting."""
    index = {value: position for position, value in enumerate(step.fitted)}
    if step.method == "words":
        pieces = pc.utf8_split_whitespace(text.levels)  # few are distinct, so few are tokenised
        coded = pieces.flatten().dictionary_encode()
        found = [
            [index[w] for w in _words(piece) if w in index]
            for piece in coded.dictionary.to_pylist()
        ]
        words = pa.array(found, pa.list_(pa.int32()))
        levels = _incidence(pieces, coded.indices, len(found)) @ _incidence(
            words, words.flatten(), len(index)
        )
        present = np.flatnonzero(text.codes >= 0)
        rows, columns = levels[text.codes[present]].nonzero()
        out[present[rows], columns] = 1
        out[text.codes < 0, -1] = None in index
        return 0
    index.setdefault("NA", index.get(None, -1))
    positions = text.spread(
        [index.get(v, -1) for v in text.levels.to_pylist()], index.get(None, -1)
    ).astype(int)
    known = np.flatnonzero(positions >= 0)
    if step.method == "one-hot":
        out[known, positions[known]] = 1
    else:  # a random projection of the one-hot row, and so of the same length
        digests = b"".join(hashlib.shake_128(repr(v).encode()).digest(_SIGNS) for v in step.fitted)
        signs = np.frombuffer(digests, np.uint8).reshape(-1, _SIGNS) % 2 * np.float32(2) - 1
        out[known] = (signs * _SIGNS**-0.5)[positions[known]]
    return len(positions) - len(known)


def _incidence(lists: pa.ListArray, items: pa.Array, width: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(items), bool), items, lists.offsets), (len(lists), width))
