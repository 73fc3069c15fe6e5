"""Texts as rows of token numbers, with a vocabulary fitted on some rows and applied to any."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import regex

from occamlab._core.arguments import check_values
from occamlab._core.errors import InputError
from occamlab.data.examples import AnyArrays, Arrays

PADDING, UNKNOWN = 0, 1
MAX_VOCABULARY, DEFAULT_TOKENS = 10_000, 128

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = rf"[\w--[{_UNSPACED}]]+"
_TOKEN = regex.compile(rf"{_WORD}(?:'{_WORD})*|(?=\S)\X", regex.VERSION1)
_LINE_BREAK = regex.compile(r"<br\s*/?>")


def tokenize(text: str, most: int | None = None) -> list[str]:
    """Words in lower case, marks and emoji. In scripts without spaces, each character is a token.

    >>> tokenize("It's GOOD!<br />很好")
    ["it's", 'good', '!', '很', '好']
    """
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return [match[0] for match in islice(_TOKEN.finditer(_LINE_BREAK.sub(" ", text)), most)]


def as_texts(x: Any) -> np.ndarray | None:
    """`x` as an array of texts, if it is a list of strings. A missing one is empty."""
    if hasattr(x, "to_pandas") and not hasattr(x, "columns"):  # Polars, Arrow
        x = x.to_pandas()
    is_list = isinstance(x, list | tuple | np.ndarray | pd.Series) and getattr(x, "ndim", 1) == 1
    may_hold_text = is_list and getattr(x, "dtype", np.dtype(object)).kind in "OUT"
    if not may_hold_text or not any(isinstance(item, str) for item in x):
        return None
    for row, item in enumerate(x):
        if not isinstance(item, str) and pd.isna(item) is not True:
            raise InputError(f"x holds texts, but item {row} is of type {type(item).__name__}.")
    return np.array([str(item) if isinstance(item, str) else "" for item in x], dtype=object)


@dataclass(frozen=True)
class Vocabulary:
    """`tokens` are numbered from 2, commonest first. Rows have `length` numbers."""

    tokens: tuple[str, ...]
    length: int
    cut_share: float

    @classmethod
    def fit(cls, texts: np.ndarray, max_tokens: int) -> Self:
        rows = [tokenize(text, max_tokens + 1) for text in texts]
        counts = Counter(token for row in rows for token in row[:max_tokens])
        if not counts:
            raise InputError("Every text is empty.")
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        # Tokens seen once become the unknown token, so that training meets that one too.
        kept = [token for token in ranked if counts[token] > 1] or ranked
        lengths = np.array([len(row) for row in rows])
        length = min(max_tokens, int(lengths.max()))
        return cls(tuple(kept[:MAX_VOCABULARY]), length, float(np.mean(lengths > max_tokens)))

    @property
    def context(self) -> dict[str, int]:
        return {"vocabulary_size": len(self.tokens) + 2, "padding_token": PADDING}

    def encode(self, texts: np.ndarray) -> np.ndarray:
        """Padded on the right. An empty text is one unknown token, so no row is all padding."""
        check_values("The tokens", len(texts) * self.length)
        numbers = {token: number for number, token in enumerate(self.tokens, 2)}
        x = np.full((len(texts), self.length), PADDING, dtype=np.int64)
        for row, text in zip(x, texts, strict=True):
            tokens = [numbers.get(token, UNKNOWN) for token in tokenize(text, self.length)]
            row[: max(1, len(tokens))] = tokens or UNKNOWN
        return x

    def describe(self, rows: str) -> str:
        cut = f" ({self.cut_share:.0%} of those rows were longer)" if self.cut_share else ""
        return (
            f"Texts were split into words and marks. The vocabulary is {len(self.tokens):,} tokens "
            f"from {rows}; any other is one unknown token. Each text was cut or padded to "
            f"{self.length:,} tokens{cut}."
        )


@dataclass(frozen=True)
class TextChoice:
    """The column to read as tokens: a name, None to look for one, or False for none."""

    column: str | Literal[False] | None = None
    max_tokens: int = DEFAULT_TOKENS


@dataclass(frozen=True, eq=False, repr=False)
class Texts:
    """The `Raw` inputs of rows that are read as tokens."""

    texts: np.ndarray
    choice: TextChoice
    vocabulary: Vocabulary | None = None

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, texts=self.texts[rows])

    def encode(self, data: AnyArrays, rows: str, like: Any = None) -> AnyArrays:
        fitted = like.vocabulary if like else Vocabulary.fit(self.texts, self.choice.max_tokens)
        x, raw = fitted.encode(self.texts), replace(self, vocabulary=fitted)
        return replace(data, x=x, raw=raw, scaling=fitted.describe(rows), context=fitted.context)


def with_tokens(data: Arrays, texts: np.ndarray, choice: TextChoice) -> Arrays:
    if empty := sum(not text.strip() for text in texts):
        data = data.noted(f"Each empty text is one unknown token; there are {empty:,}.")
    data = replace(data, kind="tokens", default_model="bag")
    return Texts(texts, choice).encode(data, "all rows")
