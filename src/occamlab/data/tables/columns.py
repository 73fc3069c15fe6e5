"""What each column holds, and its cells as numbers or categories."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from occamlab.data import limits
from occamlab.data.labels import spell
from occamlab.data.tables import cells, dates
from occamlab.data.tables.table import Table
from occamlab.errors import InputError
from occamlab.messages import quoted

_MARKERS = pa.array(sorted(cells.MISSING_NUMBER))
_USUAL_MARKERS = pa.array(["", "NA", "N/A", "n/a", "?", "null", "NULL"])
_NO_TEXT = pa.scalar(None, pa.string())
_LIST = re.compile(r"\[[-+.,\deE\s]*\]")


@dataclass(frozen=True)
class Reading:
    """How a column's cells were read, so that new rows can be read alike."""

    kind: str  # number, date, list, text, category or bytes
    mark: str = "."
    unit: str = ""
    day_first: bool = False


@dataclass(frozen=True, eq=False)
class Text:
    """A column as its distinct values, and each row's index into them (-1 if missing)."""

    codes: np.ndarray
    levels: pa.Array

    @classmethod
    def of(cls, column: Any) -> Self:
        coded = (
            pa.chunked_array(column.dictionary_encode()).combine_chunks()
            if isinstance(column, pa.ChunkedArray)
            else column.dictionary_encode()
        )
        levels = coded.dictionary
        if levels.type != pa.string() or not pc.all(pc.string_is_ascii(levels)).as_py():
            spelled = map(spell, levels.to_numpy(zero_copy_only=False))
            levels = pa.array(map(cells.tidy, spelled), pa.string())
        levels = pc.utf8_trim_whitespace(levels)
        merged = pc.if_else(pc.is_in(levels, _markers(levels)), None, levels).dictionary_encode()
        codes = np.append(merged.indices.fill_null(-1), np.int32(-1))
        return cls(codes[coded.indices.cast(pa.int32()).fill_null(-1)], merged.dictionary)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, codes=self.codes[rows])

    def used(self) -> np.ndarray:
        return np.flatnonzero(np.bincount(self.codes + 1)[1:])

    def sample(self, rows: int = 200) -> list[str]:
        codes = self.codes[self.codes >= 0]
        return self.levels.take(codes[:: 1 + len(codes) // rows]).to_pylist()

    def spread(self, values: Any, missing: Any = np.nan) -> np.ndarray:
        """A value for each row, from one for each level."""
        return np.append(values, missing)[self.codes]


class Column(NamedTuple):
    """`parts` are float64 (NaN if missing) or text, each under the suffix that its name takes."""

    reading: Reading
    parts: dict[str, np.ndarray | Text]
    note: str = ""


def _markers(levels: pa.Array) -> pa.Array:
    """The spellings that mean "missing" in a column with these distinct values."""
    is_suspect = pc.is_in(pc.ascii_lower(levels), _MARKERS)
    suspects = set(levels.filter(is_suspect).to_pylist())
    others = levels.filter(pc.invert(is_suspect))[:200].to_pylist() if suspects else []
    if others and all(cells.is_number(cells.UNIT.sub("", other)) for other in others):
        if all(re.fullmatch("[1-9]", other) for other in others):
            suspects -= {"none", "None", "NONE"}  # beside 1, 2 and 3, but no 0, that is an answer
    else:
        suspects = {s for s in suspects if s.lower() in cells.MISSING} - {"Na", "Nan", "Nat"}
        if all(re.fullmatch("[A-Z]{2,5}", other) for other in others):
            suspects -= {"NA"}  # one more region or country
    return pa.array(suspects, pa.string())


def read_column(table: Table, name: str, like: Reading | None = None) -> Column:
    """A column as its type or its cells suggest, or else `like` that of the training rows."""
    column, wanted = table.cells[name], like and like.kind
    if pa.types.is_nested(column.type):
        flat = pc.list_flatten(column, recursive=True)
        if _is_numeric(flat.type) or pa.types.is_boolean(flat.type):
            return _lists(name, column, flat)
        column = pa.array(
            [row and " ".join(map(str, row)) or None for row in column.to_pylist()], pa.string()
        )
    if column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        try:
            column = column.cast(pa.string())
        except pa.ArrowInvalid:
            return Column(Reading("bytes"), {})
    if wanted in ("text", "category") or (not like and pa.types.is_dictionary(column.type)):
        return Column(like or Reading("category"), {"": Text.of(column)})
    if pa.types.is_temporal(column.type):
        return Column(Reading("date"), dict(dates.parts(dates.seconds(column))))
    if (values := _plain_numbers(table, column, like)) is not None:
        return Column(Reading("number"), {"": _finite(table, name, values)})
    text = Text.of(column)
    sample = text.sample()
    if np.mean([dates.is_date(cell) for cell in sample] or 0) > 0.8:
        usual = like.day_first if like else table.delimiter == ";" or "." in sample[0][:3]
        seconds, day_first, is_guess = dates.read(text.levels, usual)
        if np.mean(np.isnan(seconds)) < 0.2:
            parts = {part: text.spread(values) for part, values in dates.parts(seconds).items()}
            order = "day/month" if day_first else "month/day"
            note = f"The dates in {quoted(name)} fit both orders, and were read as {order}."
            return Column(Reading("date", day_first=day_first), dict(parts), note * is_guess)
    if sample and all(map(_LIST.fullmatch, sample)):
        rows = [re.findall(r"[^][,\s]+", level) for level in text.levels.to_pylist()]
        if all(cells.is_number(cell) for row in rows for cell in row):
            lists = pa.array([*rows, None]).take(text.codes % (len(rows) + 1))
            return _lists(name, lists, lists.flatten())
    found = _written_numbers(table, name, text, like)
    return found or Column(Reading("text"), {"": text})


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _floats(column: Any) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _finite(table: Table, name: str, values: np.ndarray) -> np.ndarray:
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"Column {quoted(name)}, {table.place(infinite.argmax())}, holds 'inf', an infinite "
            "value. Replace it, or leave the cell empty."
        )
    return values


def _lists(name: str, column: Any, flat: Any) -> Column:
    lengths = np.nan_to_num(_floats(pc.list_value_length(column))).astype(int)
    lengths *= len(flat) // max(1, lengths.sum())  # lists of lists
    limits.check_values(f"Column {quoted(name)}", len(lengths) * lengths.max())
    padded = np.full((len(lengths), lengths.max()), np.nan)
    padded[np.arange(lengths.max()) < lengths[:, None]] = _floats(flat)
    parts = {f"[{index}]": values for index, values in enumerate(padded.T)}
    return Column(Reading("list"), {**parts, " (length)": lengths.astype(float)})


def _plain_numbers(table: Table, column: Any, like: Reading | None) -> np.ndarray | None:
    """Typed numbers, or text such as -1.5e3: the usual case, which needs no look at each cell."""
    if column.type != pa.string():
        return _floats(column) if _is_numeric(column.type) else None
    doubtful = table.delimiter == ";" or (like and like.mark == ",")
    if "," in table.marks or (doubtful and not table.marks):
        return None
    with suppress(pa.ArrowInvalid):
        values = _floats(_unmarked(column[:200]))  # Arrow is slow to give up on many words
        has_gaps, is_whole = np.isnan(values).any(), not (values > np.floor(values)).any()
        if len(column) > 200:
            try:
                values = _floats(_unmarked(column) if has_gaps else column)
            except pa.ArrowInvalid:
                values = _floats(_unmarked(column))
        is_padded = is_whole and np.asarray(pc.starts_with(column, "0").fill_null(False))
        return None if is_whole and (is_padded & (values >= 1)).any() else values
    return None


def _unmarked(column: Any) -> Any:
    return pc.if_else(pc.is_in(column, _USUAL_MARKERS), _NO_TEXT, column)


def _written_numbers(table: Table, name: str, text: Text, like: Reading | None) -> Column | None:
    """Numbers with separators, signs or one unit. None if the column holds something else."""

    def refuse(level: Any, cause: str) -> InputError:
        place = table.place((text.codes == level).argmax())
        return InputError(f"Column {quoted(name)}, {place}, holds {quoted(levels[level])}{cause}")

    def unit(cell: str) -> str:
        return found[0].strip().removesuffix("s") if (found := cells.UNIT.search(cell)) else ""

    def bare(cell: str) -> str:
        return cells.UNIT.sub("", cell).strip() if usual and unit(cell) == usual else cell

    sample = text.sample()
    usual = pd.Series([*map(unit, sample), ""]).value_counts().index[0]
    if not like and np.mean([cells.is_number(bare(cell)) for cell in sample] or 0) <= 0.7:
        return None
    levels = text.levels.to_pylist()
    if not like and "".join(levels).isdigit() and any(re.match(r"0\d", cell) for cell in levels):
        return None  # postcodes and the like name things, and do not measure them
    stripped = list(map(bare, levels))
    values = {m: np.array([cells.number(c, m) for c in stripped], float) for m in ".,"}
    is_word = np.isnan(values["."]) & np.isnan(values[","])
    if strays := [i for i in np.flatnonzero(is_word) if not cells.is_missing(levels[i])]:
        # A few words among many measurements are typing errors, not categories.
        numbers = np.array(stripped)[~is_word]
        measured = len(numbers) > 10 or (len(numbers) > 2 and not "".join(numbers).isdigit())
        is_rare = len(strays) <= 2 or np.isin(text.codes, strays).mean() < 0.05
        if like or (measured and is_rare):
            raise refuse(strays[0], " among numbers. Correct it, or leave the cell empty.")
        return None
    units = {unit(cell): level for level, cell in enumerate(levels) if not is_word[level]}
    expected = like.unit if like and like.unit else usual
    if len(units.keys() - {""} | {expected} - {""}) > 1 or ("%" in units and len(units) > 1):
        raise refuse(units[max(units.keys() - {expected})], ", in another unit than the others.")
    fails = {mark: np.isnan(found) & ~is_word for mark, found in values.items()}
    if not (fitting := [mark for mark in fails if not fails[mark].any()]):
        raise refuse(
            min(fails.values(), key=sum).argmax(), ", but other cells use the other decimal mark."
        )
    mark, differs = fitting[0], (values["."] != values[","]) & ~is_word
    if len(fitting) > 1 and len(shown := table.marks or {*like.mark} if like else table.marks) == 1:
        (mark,) = shown
    elif len(fitting) > 1 and differs.any():
        # If every cell is in doubt, only the unit is at stake.
        if "," in levels[level := differs.argmax()] or (
            table.delimiter == ";" and not differs.all()
        ):
            raise refuse(
                level,
                f", which could mean {values['.'][level]:g} or {values[','][level]:g}. Save the "
                "table comma-separated, with decimal points and no thousands separators.",
            )
    note = "Commas in numbers were read as decimal marks." * (mark == ",")
    parts = {"": _finite(table, name, text.spread(values[mark]))}
    return Column(Reading("number", mark, usual), dict(parts), note)
