"""Finding the column of a table that is to be read as tokens."""

from collections.abc import Sequence

import numpy as np

from occamlab.data.dataset import TextChoice
from occamlab.data.labels import spell
from occamlab.data.messages import listing, quoted
from occamlab.data.tables.columns import Column
from occamlab.data.tokens import tokenize
from occamlab.errors import InputError

PROSE_WORDS, PHRASE_WORDS = 8, 2
_FILLED, _SAMPLE = 0.9, 200


def named_column(table: str, columns: Sequence[Column], name: str) -> Column:
    found = [column for column in columns if column.name == name.strip()]
    found = found or [column for column in columns if column.name.lower() == name.strip().lower()]
    if not found:
        raise InputError(
            f"{table} has no input column {quoted(name)} to read as text. Its input columns are "
            f"{listing([column.name for column in columns], 30)}."
        )
    if found[0].kind == "nested":
        raise InputError(f"Column {quoted(name)} holds lists or records, not text.")
    return found[0]


def prose_column(columns: Sequence[Column], words: float) -> Column | None:
    """The wordiest column of texts that are seldom missing and average at least `words` words."""
    filled = [column for column in columns if np.mean(column.codes >= 0) >= _FILLED]
    # Long answers that many rows share are categories.
    varied = [column for column in filled if len(column.used()) > min(100, len(column.codes) / 2)]
    best = max(varied, key=_mean_words, default=None)
    return best if best is not None and _mean_words(best) >= words else None


def texts_of(column: Column) -> np.ndarray:
    return np.array([*column.texts(), ""], dtype=object)[column.codes]


def prose_note(column: Column, columns: Sequence[Column], choice: TextChoice) -> str:
    note = f"Read {quoted(column.name)} as text"
    if not (others := [other.name for other in columns if other is not column]):
        return f"{note}."
    note += f", and left out the other columns: {listing(others, 30)}."
    if choice.column is None:
        note += " To use those instead, give --text none (in Python, text=False)."
    return note


def _mean_words(column: Column) -> float:
    if column.kind != "text" or column.levels.dtype != object:
        return 0.0
    used = column.used()
    texts = map(spell, column.levels[used[:: max(1, len(used) // _SAMPLE)]])
    return float(np.mean([_words(text) for text in texts]))


def _words(text: str) -> int:
    # The parts of a path or a code are not words, so ASCII needs spaces between them.
    tokens = text.split() if text.isascii() else tokenize(text)
    return sum(token[0].isalpha() for token in tokens)
