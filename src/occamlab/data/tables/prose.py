"""Finding the column of a table that is to be read as tokens."""

from collections.abc import Sequence

import numpy as np

from occamlab.data.dataset import TextChoice
from occamlab.data.labels import spell
from occamlab.data.tables.columns import Column, find_column
from occamlab.data.tokens import tokenize
from occamlab.errors import InputError
from occamlab.messages import listing, quoted

PROSE_WORDS, PHRASE_WORDS = 8, 2
_FILLED, _SAMPLE = 0.9, 200
_TEXT_NAMES = ("text", "review", "review text", "sentence", "tweet", "document")


def named_column(table: str, columns: Sequence[Column], name: str) -> Column:
    column = find_column(table, columns, name, "input column")
    if column.kind == "nested":
        raise InputError(f"Column {quoted(name)} holds lists or records, not text.")
    return column


def prose_column(columns: Sequence[Column], words: float) -> Column | None:
    """The wordiest column of texts that are seldom missing and average at least `words` words."""
    filled = [column for column in columns if np.mean(column.codes >= 0) >= _FILLED]
    # Long answers that many rows share are categories.
    varied = [column for column in filled if len(column.used()) > min(100, len(column.codes) / 2)]
    best = max(varied, key=_mean_words, default=None)
    return best if best is not None and _mean_words(best) >= words else None


def column_named_as_text(columns: Sequence[Column]) -> Column | None:
    """Prose whose name says that it is the input, and not a remark beside the other columns."""
    return prose_column([column for column in columns if column.words in _TEXT_NAMES], PROSE_WORDS)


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


def left_out_note(column: Column) -> str:
    return (
        f"Column {quoted(column.name)} holds prose. To read it in place of the other columns, "
        "name it with --text (text= in Python)."
    )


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
