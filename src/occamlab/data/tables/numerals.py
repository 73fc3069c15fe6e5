"""Reading a table's numbers without guessing whether 1,234 is about one or about a thousand."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from occamlab.data.tables import cells
from occamlab.data.tables.cells import DecimalMark
from occamlab.errors import InputError
from occamlab.messages import quoted

_MARKS: tuple[DecimalMark, ...] = (".", ",")
_MARK_NAMES = {".": "points", ",": "commas"}


class NumberReader:
    """Settles each column's decimal mark from its own cells, else from the other columns."""

    def __init__(self, columns: Mapping[str, np.ndarray], delimiter: str | None) -> None:
        self.notes: list[str] = []
        self._columns = columns
        self._delimiter = delimiter
        self._readings = {name: _readings(levels) for name, levels in columns.items()}
        self._proven = {next(iter(found)) for found in self._readings.values() if len(found) == 1}
        if "," in self._proven:
            self.notes.append("Commas in numbers were read as decimal marks.")

    def read(self, name: str, cell: Callable[[int], str]) -> np.ndarray:
        """The value of each level of a column. `cell` describes a level for an error message."""
        levels, readings = self._columns[name], self._readings[name]
        if not readings:
            failed = [[_value(level, mark) is None for level in levels] for mark in _MARKS]
            odd = min(failed, key=sum).index(True)
            raise InputError(f"{cell(odd)}, but other cells use the other decimal mark.")
        _check_units(levels, cell)
        if len(readings) == 1 or np.array_equal(readings["."], readings[","]):
            return next(iter(readings.values()))
        differs = readings["."] != readings[","]
        level = int(differs.argmax())
        has_comma = "," in levels[level]
        mark: DecimalMark
        if len(self._proven) == 1:
            (mark,) = self._proven
        elif not has_comma and (self._delimiter != ";" or differs.all()):
            mark = "."  # the plain reading; if every cell is in doubt, only the unit is at stake
        else:
            raise InputError(
                f"{cell(level)}, which could mean {readings['.'][level]:g} or "
                f"{readings[','][level]:g}. Save the table comma-separated, with decimal points "
                "and no thousands separators."
            )
        if has_comma or mark == "," or (self._delimiter == ";" and not self._proven):
            reason = f": other columns have decimal {_MARK_NAMES[mark]}" if self._proven else ""
            self.notes.append(
                f"In {quoted(name)}, {levels[level]} was read as {readings[mark][level]:g}{reason}."
            )
        return readings[mark]


def _value(level: Any, mark: DecimalMark) -> float | None:
    if not isinstance(level, str):
        return float(level) if abs(level) <= sys.float_info.max else np.inf
    if level.isdigit() or (mark == "." and cells.PLAIN_NUMBER.fullmatch(level)):
        return float(level)
    return np.inf if cells.INFINITE.fullmatch(level) else cells.number(level, mark)


def _readings(levels: np.ndarray) -> dict[DecimalMark, np.ndarray]:
    """The column's values under each decimal mark that makes every cell a number."""
    if levels.dtype.kind in "iuf":
        return dict.fromkeys(_MARKS, levels.astype(np.float64))
    if cells.all_plain_numbers(levels):
        plain = levels.astype(np.float64)
        if not any("." in level for level in levels):
            return dict.fromkeys(_MARKS, plain)
        if any(cells.number(level, ",") is None for level in levels):
            return {".": plain}
    readings = {}
    for mark in _MARKS:
        values = []
        for level in levels:
            if (value := _value(level, mark)) is None:
                break
            values.append(value)
        else:
            readings[mark] = np.array(values, dtype=np.float64)
    return readings


def _check_units(levels: np.ndarray, cell: Callable[[int], str]) -> None:
    """Signs are dropped, which is safe only if the whole column has the same one."""
    if levels.dtype != object or not cells.unit(" ".join(map(str, levels))):
        return
    units = [cells.unit(str(level)) for level in levels]
    usual = max(sorted(set(units)), key=units.count)
    for level, found in enumerate(units):
        bare_amount = "" in (found, usual) and "%" not in (found, usual)
        if found != usual and not (bare_amount and len(set(units)) == 2):
            raise InputError(f"{cell(level)}, in another unit than the rest of the column.")
