"""Columns that are not plain inputs: those that only identify rows, and prose to read as tokens."""

import re

import numpy as np

from occamlab.data.encoding.categories import Categories
from occamlab.data.encoding.columns import Column
from occamlab.data.encoding.tokens import tokenize

TEXT_NAMES = ("text", "review", "review text", "sentence", "tweet", "document")
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|.*(sample|case|patient|customer|subject).* n(umber|o|r)"
)
_COUNTER_NAME = re.compile(
    r"unnamed \d+|index|idx|level 0|row ?(names?|id)?|#|key|obs|s/?n|serial|sample|patient|subject"
    r"|((row|record|serial|account|order|sl?|sr) )?(number|nummer|n[uú]m[eé]ro|no|nr|num|n°|#)"
)


def words(name: str) -> str:
    """The name in lower case, with spaces between its words: `reviewText` is "review text"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s_.:-]+", " ", name).lower().strip()


def is_identifier(name: str, column: Column, is_first: bool) -> bool:
    """Values too varied to learn from. A name decides only between a serial number and a dose."""
    as_id, as_counter = (each.fullmatch(words(name)) for each in (_ID_NAME, _COUNTER_NAME))
    is_nameless = is_first and name == "column 1"
    if not (as_id or as_counter or is_nameless) or column.reading.kind not in ("number", "text"):
        return False
    if isinstance(numbers := column.parts[""], Categories):
        numbers = numbers.spread(np.arange(len(numbers.levels)))
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < 3 or (numbers != numbers.round()).any() or column.reading.unit:
        return False
    steps, distinct = np.diff(numbers), 1 + int(np.count_nonzero(np.diff(np.sort(numbers))))
    if as_id:
        return distinct > min(max(20, len(numbers) / 10), len(numbers) - 1)
    if distinct <= 0.9 * len(numbers):
        return False
    is_ordered = abs(np.sign(steps).mean()) > 0.7
    is_serial = is_ordered and (numbers.min() <= 1 or np.median(numbers) > 1e4)
    if as_counter:
        is_dense = np.ptp(numbers) < 3 * len(numbers)
        return is_serial or is_dense or words(name).startswith(("unnamed", "row"))
    return column.reading.kind == "number" and distinct > 9 and (is_serial or counts_rows(column))


def counts_rows(column: Column) -> bool:
    values = column.parts.get("")
    return isinstance(values, np.ndarray) and len(values) > 9 and (np.diff(values) == 1).all()


def mean_words(column: Column) -> float:
    """The length of a column's texts, or 0 if they are often missing or repeat as categories do."""
    text = column.parts.get("")
    if column.reading.kind != "text" or not isinstance(text, Categories):
        return 0
    if np.mean(text.codes >= 0) < 0.9 or len(text.levels) <= min(100, len(text.codes) / 2):
        return 0
    # The parts of a path or a code are not words, so ASCII needs spaces between them.
    tokens = (cell.split() if cell.isascii() else tokenize(cell) for cell in text.sample)
    return float(np.mean([sum(token[0].isalpha() for token in cell) for cell in tokens]))
