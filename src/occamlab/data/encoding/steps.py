"""How one column's numbers or text become inputs."""

import hashlib
import re
import unicodedata
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from occamlab._core.errors import InputError
from occamlab._core.messages import quoted
from occamlab.data.encoding.categories import Categories
from occamlab.data.encoding.tokens import tokenize
from occamlab.data.labels import plain_whole

# A column of text takes about this many numbers of x at most, so memory follows the file's size.
_ROOM, _FEWEST_COLUMNS, _MOST_COLUMNS = 25_000_000, 64, 1000
_SIGNS, _MOST_WORDS = 32, 200


class InputStep(NamedTuple):
    """`fitted` is the median, mean and deviation; or categories or words, with None for missing."""

    column: str
    part: str
    method: str  # scale, one-hot, signs or words
    fitted: list[Any]

    @property
    def names(self) -> list[str]:
        if self.method == "scale":
            return [self.column + self.part]
        if self.method == "signs":
            return [f"{self.column} (sign {index + 1})" for index in range(_SIGNS)]
        joint = "=" if self.method == "one-hot" else " has "
        return [f"{self.column}{joint}{'(missing)' if v is None else v}" for v in self.fitted]

    def write(self, values: np.ndarray | Categories, out: np.ndarray) -> int:
        """Fill `out`, and return how many cells were imputed or had an unseen category.

        Numbers are overwritten.
        """
        if isinstance(values, Categories):
            write = _write_words if self.method == "words" else _write_categories
            return write(self, values, out)
        median, mean, deviation = self.fitted
        values[gaps := np.isnan(values)] = median
        with np.errstate(over="ignore"):
            out[:, 0] = np.divide(np.subtract(values, mean, values), deviation, values)
        if not max(values.max(), -values.min()) <= np.finfo(np.float32).max:
            raise InputError(f"Column {quoted(self.column)} has a value too large for float32.")
        return int(np.count_nonzero(gaps))


def fit_step(name: str, part: str, values: np.ndarray | Categories) -> InputStep | str:
    """How to encode these values, or why they cannot help. Numbers are overwritten."""
    if isinstance(values, Categories):
        return _fit_text(name, values)
    present = values[~gaps] if (gaps := np.isnan(values)).any() else values
    if not len(present):
        return "empty"
    if (low := float(present.min())) == (high := present.max()):
        is_tick = gaps.any() and not part  # 1 where it is filled in, and 0 elsewhere
        fitted = [low - 1, low - 1, 1.0] if abs(low) < 1 else [0.0, 0.0, low]
        return InputStep(name, part, "scale", fitted) if is_tick else "constant"
    # A power of two divides exactly, and keeps the squares within float64.
    size = np.ldexp(0.5, np.frexp(max(-low, high))[1])
    median = np.median(present / size, overwrite_input=True)
    values /= size
    values[gaps] = median
    moments = size * np.array([median, values.mean(), values.std()])
    return InputStep(name, part, "scale", moments.tolist())


def _fit_text(name: str, text: Categories) -> InputStep | str:
    used, present = text.used(), int(np.sum(text.codes >= 0))
    gap = [None] if present < len(text.codes) else []
    if len(used) + len(gap) == 1:
        return "constant" if present else "empty"
    room = np.clip(_ROOM // len(text.codes), _FEWEST_COLUMNS, _MOST_COLUMNS)
    repeats = len(used) <= max(10, present / 2) and not len(used) == present >= 5
    if repeats and (len(used) <= room or np.mean([cell.count(" ") for cell in text.sample]) < 3):
        categories = [*sorted(text.levels.take(used).to_pylist()), *gap]
        return InputStep(name, "", "one-hot" if len(used) <= room else "signs", categories)
    sample = text.spaced(5000)
    fewest = max(5, len(sample) * len(text.codes) / present / 100)  # a hundredth of the rows
    counts = Counter(word for cell in sample for word in sorted(_words(cell)))
    common = [word for word, count in counts.most_common() if fewest <= count < len(sample)]
    if not common and not gap:
        return "identifiers (no value or word is common)"
    return InputStep(name, "", "words", [*common[: min(room, _MOST_WORDS)], *gap])


def _words(text: str) -> set[str]:
    """A code such as C85 gives its letters apart."""
    tokens = tokenize(re.sub(r"(?i)\b([a-z]+)_?(\d+)\b", r"\1 \2", text))
    return {token for token in tokens if token[0].isalnum()}


def _loosely(category: str) -> str:
    """Another program may write a known category as TRUE or 1 for true, or 7.0 for 007."""
    text = plain_whole(unicodedata.normalize("NFKC", category)).casefold().removesuffix(".")
    text = {"false": "0", "true": "1"}.get(text, text)
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _write_categories(step: InputStep, text: Categories, out: np.ndarray) -> int:
    index = {value: position for position, value in enumerate(step.fitted)}
    loose = {_loosely(value or "NA"): index[value] for value in index}
    levels = text.levels.to_pylist()
    found = [index.get(v, loose.get(_loosely(v), -1)) for v in levels]
    positions = text.spread(np.array(found, int), index.get(None, -1))
    known = np.flatnonzero(positions >= 0)
    if step.method == "one-hot":
        out[known, positions[known]] = 1
    else:  # a random projection of the one-hot row, of the same length
        digests = b"".join(hashlib.shake_128(f"{v}".encode()).digest(_SIGNS) for v in step.fitted)
        signs = np.where(np.frombuffer(digests + bytes(_SIGNS), np.uint8) % 2, 1, -1) / _SIGNS**0.5
        signs[-_SIGNS:] = 0
        np.take(signs.astype(np.float32).reshape(-1, _SIGNS), positions, 0, out, "wrap")
    return len(positions) - len(known)


def _write_words(step: InputStep, text: Categories, out: np.ndarray) -> int:
    def incidence(lists: pa.ListArray, items: pa.Array, width: int) -> sparse.csr_array:
        ones = np.ones(len(items), bool)
        return sparse.csr_array((ones, items, lists.offsets), (len(lists), width))

    index = {word: position for position, word in enumerate(step.fitted)}
    pieces = pc.utf8_split_whitespace(text.levels)  # few are distinct, so few are tokenised
    coded = pieces.flatten().dictionary_encode()
    found = ([index[w] for w in _words(p) if w in index] for p in coded.dictionary.to_pylist())
    words = pa.array(found, pa.list_(pa.int32()))
    by_piece = incidence(words, words.values, len(index))
    by_level = incidence(pieces, coded.indices, len(words)) @ by_piece
    present = np.flatnonzero(text.codes >= 0)
    rows, columns = by_level[text.codes[present]].nonzero()
    out[present[rows], columns] = 1
    out[text.codes < 0, -1] = None in index
    return 0
