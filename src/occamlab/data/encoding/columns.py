"""What each column holds: numbers, dates, lists or text."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from occamlab._core.arguments import check_values
from occamlab._core.errors import InputError
from occamlab._core.messages import quoted
from occamlab.data.encoding import dates
from occamlab.data.encoding.categories import Categories
from occamlab.data.encoding.numerals import Reading, floats, plain_numbers, written_numbers
from occamlab.data.readers import cells
from occamlab.data.readers.table import RawTable, without_markers

_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_LIST = re.compile(r"\[[-+.,\deE\s]*\]")


class Column(NamedTuple):
    """`parts` are float64 (NaN if missing) or text, each under the suffix that its name takes."""

    reading: Reading
    parts: Mapping[str, np.ndarray | Categories]
    note: str = ""


def read_column(table: RawTable, name: str, like: Reading | None = None) -> Column:
    """A column as its type or its cells suggest, or else `like` that of the training rows."""
    try:
        column = _read(table, name, like)
    except pa.ArrowException:
        return Column(Reading("object"), {})
    for values in column.parts.values():
        if isinstance(values, np.ndarray) and (infinite := np.isinf(values)).any():
            raise InputError(
                f"Column {quoted(name)}, {table.place(infinite.argmax())}, holds 'inf', an "
                "infinite value. Replace it, or leave the cell empty."
            )
    return column


def read_measurements(table: RawTable, name: str, like: Reading | None = None) -> Column:
    """A column that must hold numbers, however few its values."""
    if table.cells[name].type == pa.bool_():
        return Column(Reading("number"), {"": floats(table.cells[name])})
    column = read_column(table, name, like)
    if column.reading.kind in ("text", "category"):  # this raises at the first word
        like = Reading("number", "")
        column = read_column(table, name, like)
    if (kind := column.reading.kind) != "number":
        raise InputError(f"Column {quoted(name)} of {table.name} holds {kind}s, not numbers.")
    if like and (unit := column.reading.unit) != like.unit and not cells.is_number(f"1{unit}"):
        text = Categories.of(table.cells[name])  # 1.2K beside 950 must not become 1.2
        row = text.spread(np.asarray(pc.match_substring(text.levels, unit)), False).argmax()
        raise InputError(
            f"Column {quoted(name)}, {table.place(row)}, holds "
            f"{quoted(text.levels[text.codes[row]])}, in another unit than the others."
        )
    return column


def _read(table: RawTable, name: str, like: Reading | None) -> Column:
    column = table.cells[name]
    if pa.types.is_nested(column.type):
        flat = pc.list_flatten(column, recursive=True)
        if _is_numeric(flat.type) or flat.type == pa.bool_():
            return _lists(name, column, flat)
        column = pa.array([" ".join(map(str, row or ())) for row in column.to_pylist()])
    elif column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        column = column.cast(pa.string())
    if like.kind in ("text", "category") if like else pa.types.is_dictionary(column.type):
        text = Categories.of(column, like.kept if like else None)
        return Column(like or Reading("category", kept=text.kept()), {"": text})
    if column.type == pa.string() and all(_ISO.match(str(cell)) for cell in column[:3]):
        with suppress(pa.ArrowInvalid):
            column = without_markers(column).cast(pa.timestamp("us"))
    if pa.types.is_temporal(column.type):
        return Column(Reading("date"), dates.parts(dates.seconds(column), bool(like)))
    values = floats(column) if _is_numeric(column.type) else plain_numbers(table, column, like)
    if values is not None:
        return Column(Reading("number"), {"": values})
    text = Categories.of(column)
    if found := _written_dates(table, name, text, like) or _written_lists(name, text):
        return found
    if numbers := written_numbers(table, name, text, like):
        return Column(numbers[0], {"": numbers[1]}, numbers[2])
    return Column(Reading("text", kept=text.kept()), {"": text})


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _written_dates(
    table: RawTable, name: str, text: Categories, like: Reading | None
) -> Column | None:
    is_known = bool(like and like.kind == "date")
    if not is_known and sum(map(dates.is_date, sample := text.sample)) <= 0.8 * len(sample):
        return None
    shown, note = dates.orders(text.levels), ""
    day_first = like.day_first if like else None
    if shown and day_first is not None and day_first not in shown:
        raise InputError(
            f"Column {quoted(name)} has day and month in another order than in training."
        )
    if shown is not None and day_first is None:
        is_european = table.delimiter == ";" or "." in text.sample[0][:3]
        day_first = min(shown) if len(shown) == 1 else is_european
        if len(shown) != 1:
            order = "day/month" if day_first else "month/day"
            note = f"The dates in {quoted(name)} fit both orders, and were read as {order}."
    seconds = dates.read(text.levels, bool(day_first))
    unread = text.levels.filter(np.isnan(seconds))[:1000].to_pylist()
    if not is_known and sum(map(dates.is_date, unread)) > 0.02 * len(seconds):
        return None  # seasons such as 2012-13, or lap times
    parts = {part: text.spread(each) for part, each in dates.parts(seconds, is_known).items()}
    parts[dates.ABSENT] = np.nan_to_num(parts[dates.ABSENT], nan=1)
    return Column(Reading("date", day_first=day_first), parts, note)


def _written_lists(name: str, text: Categories) -> Column | None:
    """As pandas saves lists and arrays in a CSV file."""
    if not len(text.levels) or not all(map(_LIST.fullmatch, text.sample)):
        return None
    rows = [re.findall(r"[^][,\s]+", level) for level in text.levels.to_pylist()]
    if not all(cells.is_number(cell) or cell == "nan" for row in rows for cell in row):
        return None
    lists = pa.array([*rows, None]).take(text.codes % (len(rows) + 1))
    return _lists(name, lists, lists.flatten())


def _lists(name: str, column: Any, flat: Any) -> Column:
    lengths = np.nan_to_num(floats(pc.list_value_length(column))).astype(int)
    if lengths.sum() != len(flat):  # lists of lists
        rows = (column[i : i + 1] for i in range(len(column)))
        lengths = np.array([len(pc.list_flatten(row, True)) for row in rows])
    check_values(f"Column {quoted(name)}", len(lengths) * lengths.max())
    padded = np.full((len(lengths), lengths.max()), np.nan)
    padded[np.arange(lengths.max()) < lengths[:, None]] = floats(flat)
    parts = {f"[{index}]": values for index, values in enumerate(padded.T)}
    return Column(Reading("list"), {**parts, " (length)": lengths.astype(float)})
