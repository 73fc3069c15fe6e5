"""From columns to a network's inputs: fitted on some rows, and applied to any."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from occamlab._core.arguments import check_values
from occamlab._core.errors import InputError
from occamlab._core.files import as_path, replacing
from occamlab._core.formats import require_known_format, stamp
from occamlab._core.messages import counted, listing, quoted
from occamlab.data.encoding.categories import Categories
from occamlab.data.encoding.columns import Column, read_column
from occamlab.data.encoding.numerals import Reading
from occamlab.data.encoding.steps import InputStep, fit_step
from occamlab.data.labels import lookalikes
from occamlab.data.readers.formats import read_table
from occamlab.data.readers.opening import reading
from occamlab.data.readers.table import RawTable, from_frame, in_parallel, is_frame

_TREATMENTS = {
    "one-hot": "One-hot encoded",
    "signs": "Each of the many categories has a short code of signs in",
    "words": "Encoded by their commonest words",
    "date": "Read as dates or times",
    "list": "Read as lists of numbers",
}
_IMPUTED = "Imputed {} with the column's median, in {}."
_UNSEEN = "Encoded {} as zeros, for a category not seen in training, in {}."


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
    steps: list[InputStep]

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(name for step in self.steps for name in step.names)

    def apply(self, rows: Any) -> np.ndarray:
        """The inputs for a table of new rows. Columns are found by name, and others are ignored."""
        table = from_frame(rows) if is_frame(rows) else read_table(as_path("rows", rows))
        return self.encode(self.read(table), np.arange(len(table.lines)))[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON. Only an earlier encoding is replaced."""
        if as_path("path", path).exists():
            self.load(path)
        with replacing(path) as new:
            new.write_text(json.dumps({**stamp("encoding"), **asdict(self)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with reading(file := as_path("path", path), "a saved encoding"):
            saved = json.loads(file.read_bytes())
            require_known_format("encoding", saved["format"], file)
            readings = {name: Reading(**each) for name, each in saved["readings"].items()}
            return cls(readings, [InputStep(*step) for step in saved["steps"]])

    def read(self, table: RawTable) -> dict[str, Column]:
        """The columns that the steps need, read as they were for fitting."""
        columns = {}
        for name, like in self.readings.items():
            if table.sparse and name not in table.cells:
                columns[name] = Column(like, {"": np.zeros(len(table.lines))})
                continue
            columns[name] = read_column(table, table.find(name), like)
            kind, values = columns[name].reading.kind, columns[name].parts.get("", np.zeros(1))
            if kind != like.kind and (isinstance(values, Categories) or np.isfinite(values).any()):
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
        check_values(f"With {edges[-1]:,} inputs after encoding, x", len(rows) * edges[-1])
        x = np.zeros((len(rows), edges[-1]), np.float32)

        def write(index: int) -> int:
            step, out = self.steps[index], x[:, edges[index] : edges[index + 1]]
            values = columns[step.column].parts.get(step.part)  # a shorter list has none
            return step.write(np.full(len(rows), np.nan) if values is None else values[rows], out)

        filled = {_IMPUTED: Counter[str](), _UNSEEN: Counter[str]()}
        counts = in_parallel(write, range(len(self.steps)), len(rows))
        for step, count in zip(self.steps, counts, strict=True):
            if count:
                filled[_IMPUTED if step.method == "scale" else _UNSEEN][step.column] = count
        used = [(note, cells) for note, cells in filled.items() if cells]
        return x, [note.format(counted(n.total(), "cell"), listing(n)) for note, n in used]


def fit_encoding(columns: Mapping[str, Column], rows: np.ndarray) -> tuple[Encoding, list[str]]:
    def fit(name: str) -> list[InputStep | str]:
        return [fit_step(name, part, values[rows]) for part, values in columns[name].parts.items()]

    steps, treated = [], defaultdict(list)
    for name, found in zip(columns, in_parallel(fit, columns, len(rows)), strict=True):
        steps += (kept := [step for step in found if isinstance(step, InputStep)])
        if not kept:
            treated[f"Left out as {found[0] if found else 'binary data or objects'}"].append(name)
        elif how := _TREATMENTS.get(kept[0].method) or _TREATMENTS.get(columns[name].reading.kind):
            treated[how].append(name)
        if kept and kept[0].method == "one-hot" and lookalikes(filter(None, kept[0].fitted)):
            treated["Categories that look alike are kept apart in"].append(name)
    readings = {step.column: columns[step.column].reading for step in steps}
    notes = [f"{how}: {listing(names, 30)}." for how, names in treated.items()]
    return Encoding(readings, steps), notes
