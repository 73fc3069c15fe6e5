"""Columns that are not plain inputs: those that only identify rows, and prose to read as tokens."""

import re

import numpy as np

from occamlab.data.tables.columns import Column, Text
from occamlab.data.tokens import tokenize

TEXT_NAMES = ("text", "review", "review text", "sentence", "tweet", "document")
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|.*(sample|case|patient|customer|subject).* n(umber|o|r)"
)
_COUNTER_NAME = re.compile(
    r"unnamed \d+|index|idx|level 0|row ?(names?|id)?|#|key|obs|s/?n|serial|sample|patient|subject"
    r"|((row|record|serial|account|order|sl?|sr) )?(number|no|nr|num|#)"
)


def words(name: str) -> str:
    """The name in lower case, with spaces between its words: `reviewText` is "review text"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.:-]+", " ", name).lower().strip()


def is_identifier(name: str, column: Column, is_first: bool) -> bool:
    """Values too varied to learn from. A name decides only between a serial number and a dose."""
    as_id, as_counter = (bool(each.fullmatch(words(name))) for each in (_ID_NAME, _COUNTER_NAME))
    values = column.parts.get("")
    if not (as_id or as_counter or is_first) or values is None or column.reading.kind == "date":
        return False
    numbers = (
        values.codes[values.codes >= 0] if isinstance(values, Text) else values[~np.isnan(values)]
    )
    if len(numbers) < 3 or (numbers % 1).any() or column.reading.unit:
        return False
    distinct = 1 + np.count_nonzero(np.diff(np.sort(numbers)))
    if as_id and distinct > min(max(20, len(numbers) / 10), len(numbers) - 1):
        return True
    if as_counter or isinstance(values, Text):
        return as_counter and distinct > 0.9 * len(numbers) and distinct > 2
    # With no name to go by, a first column that rises, or is long and not rounded like amounts.
    is_long = np.median(numbers) > 1e5 and np.mean(numbers % 10 == 0) < 0.3
    is_serial = is_long or bool((np.diff(numbers) > 0).all())
    return name == "column 1" and is_serial and distinct > max(9, 0.9 * len(numbers))


def mean_words(column: Column) -> float:
    """The length of a column's texts, or 0 if they are often missing or repeat as categories do."""
    text = column.parts.get("")
    if column.reading.kind != "text" or not isinstance(text, Text):
        return 0
    if np.mean(text.codes >= 0) < 0.9 or len(text.levels) <= min(100, len(text.codes) / 2):
        return 0
    # The parts of a path or a code are not words, so ASCII needs spaces between them.
    tokens = (cell.split() if cell.isascii() else tokenize(cell) for cell in text.sample())
    return float(np.mean([sum(token[0].isalpha() for token in cell) for cell in tokens]))
