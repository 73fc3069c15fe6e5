"""Which column is the label."""

from collections.abc import Sequence

from occamlab.data.labels import CONVENTIONAL_NAMES, FEW_CLASSES, is_continuous
from occamlab.data.tables import cells
from occamlab.data.tables.columns import Column, find_column
from occamlab.errors import InputError
from occamlab.messages import listing, quoted

_ASK = "Name it with --target (target= in Python)."


def choose_target(
    table: str, columns: Sequence[Column], given: str | None
) -> tuple[Column, list[str]]:
    """The label column, and a note if the user did not name it."""
    if given is not None:
        return find_column(table, columns, given), []
    candidates = [column for column in columns if _could_be_label(column)]
    names = {column.name.lower() for column in columns}
    conventional = [column for column in columns if column.name.lower() in CONVENTIONAL_NAMES]
    if "x" in names:  # then y may be a coordinate
        conventional = [c for c in conventional if c.name.lower() != "y" or c in candidates]
    repeated = any(f"{column.name.lower()} (2)" in names for column in conventional)
    if len(conventional) == 1 and not repeated:
        (label,), reason = conventional, "because of its name"
    elif len(candidates) == 1:
        (label,), reason = candidates, "as the only column that looks like classes"
    elif candidates:
        described = listing((column.name for column in _ends_first(candidates)), 40)
        raise InputError(f"Which column of {table} is the label? {_ASK} Candidates: {described}.")
    else:
        raise InputError(
            f"No column of {table} looks like a label: each has one class, is continuous or seldom "
            f"repeats. {_ASK} Columns: {listing((column.name for column in columns), 40)}."
        )
    return label, [f"Took {quoted(label.name)} as the label, {reason}."]


def _ends_first(candidates: list[Column]) -> list[Column]:
    """In a list too long to print, the last column must not be the one cut off."""
    return candidates if len(candidates) <= 40 else [candidates[-1], *candidates[:-1]]


def _could_be_label(column: Column) -> bool:
    count, rows = len(column.levels), int((column.codes >= 0).sum())
    if not 2 <= count <= min(100, max(rows / 2, min(rows - 1, 3))) or rows < len(column.codes) / 2:
        return False
    if all(map(cells.is_number, column.levels)):
        return count <= FEW_CLASSES and not is_continuous(column.texts(), rows)
    return not all(map(cells.is_date, column.levels))
