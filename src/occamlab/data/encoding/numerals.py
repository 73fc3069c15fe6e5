"""Reading a column's numbers without guessing whether 1,234 is about one or about a thousand."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from occamlab._core.errors import InputError
from occamlab._core.messages import quoted
from occamlab.data.encoding.categories import Categories
from occamlab.data.readers import cells
from occamlab.data.readers.table import RawTable, without_markers

_MULTIPLE = "[A-Zk]|bn"
_ADVICE = "Save the table comma-separated, with decimal points and no thousands separators"


@dataclass(frozen=True)
class Reading:
    """How a column's cells were read, so that new rows can be read alike."""

    kind: str  # number, date, list, text, category or object
    mark: str = "."
    unit: str = ""
    day_first: bool | None = None  # if dates were written as 01/02/2024
    kept: list[str] = field(default_factory=list)  # categories such as NA and None


def floats(column: Any) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def plain_numbers(table: RawTable, column: Any, like: Reading | None) -> np.ndarray | None:
    """Text such as -1.5e3: the usual case, which needs no look at each cell."""
    if column.type != pa.string():
        return None
    with suppress(pa.ArrowInvalid):
        values = _with_gaps(column[:200])  # Arrow is slow to give up on many words
        is_whole = not (values > np.floor(values)).any()
        values = _with_gaps(column) if len(column) > 200 else values
        if is_whole and pc.any(pc.and_(pc.starts_with(column, "0"), values >= 1)).as_py():
            return None  # codes with leading zeros
        dotted = (cell for cell in map(str, column[:200]) if "." in cell)
        if any(cells.number(cell, ",") is None for cell in dotted):
            return values
        if not pc.any(pc.match_substring(column, ".")).as_py():
            return values
        is_doubtful = table.delimiter == ";" or (like and like.mark == ",")
        return None if is_doubtful or "," in table.marks else values
    return None


def _with_gaps(column: Any) -> np.ndarray:
    with suppress(pa.ArrowInvalid):
        if len(column) > 200:
            floats(column[:200])
        return floats(column)
    return floats(without_markers(column))


def written_numbers(
    table: RawTable, name: str, text: Categories, like: Reading | None
) -> tuple[Reading, np.ndarray, str] | None:
    """Numbers with separators, signs or one unit. None if the column holds something else."""

    def refusal(level: Any, cause: str) -> InputError:
        place = table.place((text.codes == level).argmax())
        return InputError(f"Column {quoted(name)}, {place}, holds {quoted(levels[level])}{cause}.")

    def bare(cell: str) -> str:
        return cells.UNIT.sub("", cell).strip() if unit and _unit(cell) == unit else cell

    unit = Counter([*map(_unit, sample := text.sample), ""]).most_common(1)[0][0]
    if not like and sum(map(cells.is_number, map(bare, sample))) <= 0.7 * len(sample):
        return None
    levels = text.levels.to_pylist()
    if not like and "".join(levels).isdigit() and any(re.match(r"0\d", cell) for cell in levels):
        return None  # postcodes and the like name things, and do not measure them
    stripped = list(map(bare, levels))
    point, comma = (np.array([cells.number(c, mark) for c in stripped], float) for mark in ".,")
    is_word = np.isnan(point) & np.isnan(comma)
    units = {_unit(cell): level for level, cell in enumerate(levels) if not is_word[level]}
    is_suffix = unit and not cells.is_number(f"1{unit}")
    if strays := [i for i in np.flatnonzero(is_word) if not cells.is_missing(levels[i])]:
        # A few words among many measurements are typing errors, not categories.
        numbers = np.array(stripped)[~is_word]
        is_measured = len(numbers) > (20 if is_suffix else 10 if "".join(numbers).isdigit() else 2)
        is_rare = len(strays) <= 2 or np.isin(text.codes, strays).mean() < 0.05
        if like or (is_measured and is_rare):
            raise refusal(strays[0], " among numbers. Correct it, or leave the cell empty")
        return None
    # 950 beside 1.2K, 12 beside 12A, or None beside 5 mg, is not one measurement.
    is_mixed = "" in units and re.fullmatch(f"{_MULTIPLE}|.* .*", unit)
    has_none = len(levels) <= 10 and "none" in map(str.lower, levels)
    if is_suffix and not like and (is_mixed or has_none):
        return None
    if like and not like.unit and unit in units and re.fullmatch(f"%|{_MULTIPLE}", unit):
        raise refusal(units[unit], ", in another unit than the plain numbers of training")
    unit = like.unit if like and like.unit else unit
    if len({*units, unit} - {""}) > 1 or ("%" in units and len(units) > 1):
        raise refusal(units[max(units.keys() - {unit})], ", in another unit than the others")
    no_point, no_comma = (np.isnan(values) & ~is_word for values in (point, comma))
    if no_point.any() and no_comma.any():
        odd = min(no_point, no_comma, key=np.sum).argmax()
        raise refusal(odd, ", but other cells use the other decimal mark")
    mark, note = "," if no_point.any() else ".", ""
    if not (no_point | no_comma).any() and (differs := (point != comma) & ~is_word).any():
        odd = differs.argmax()
        if len(shown := table.marks or {*(like.mark if like else "")}) == 1:
            (mark,) = shown
            note = f"{quoted(name)} was read with the decimal mark {mark!r}, as other columns show."
        # If every cell is in doubt, only the unit is at stake.
        elif "," in levels[odd] or (table.delimiter == ";" and not differs.all()):
            raise refusal(odd, f", which could mean {point[odd]:g} or {comma[odd]:g}. {_ADVICE}")
    elif mark == ",":
        note = "Commas in numbers were read as decimal marks."
    return Reading("number", mark, unit), text.spread(comma if mark == "," else point), note


def _unit(cell: str) -> str:
    """The same for "1 year" and "2 years"."""
    found = cells.UNIT.search(cell)
    return re.sub(r"(?<=\w\w\w)s$", "", found[0].strip()) if found else ""
