"""The record that every source of data becomes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from occamlab.data.encoding.columns import Column
    from occamlab.data.encoding.encoding import Encoding
    from occamlab.data.packing import Layout
    from occamlab.data.tables.table import Table

DEFAULT_TOKENS = 128


@dataclass(frozen=True)
class TextChoice:
    """The column to read as tokens: a name, None to look for one, or False for none."""

    column: str | Literal[False] | None = None
    max_tokens: int = DEFAULT_TOKENS


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """Inputs and class labels, with an account of how they were read. Made by `load`.

    Attributes:
        x: float32 inputs, one per row. A table's encoding is fitted on all its rows here, so
            use `split` for anything that is scored on held-out rows. Tokens and nodes are int64.
        y: int64 indices into `classes`.
        classes: the labels as text; in numerical order where they are numbers.
        image_shape: (channels, height, width) of one row, if it is an image.
        target: the name of the label column, if there was one.
        feature_names: one name per column of `x`, if they have names.
        scaling: one sentence on how the inputs were scaled.
        notes: sentences on what was guessed, dropped, imputed, encoded or left out.
        context: what a model must know of the data, such as the size of the vocabulary. A
            function that builds a model is passed each entry that it has an argument for.
        default_model: the built-in model that the commands use if none is named.
        texts: the text of each row, if `x` holds its tokens.
        encoding: how a table's columns became `x`. It can be saved, and applied to new rows.
    """

    x: np.ndarray
    y: np.ndarray
    classes: tuple[str, ...]
    name: str
    kind: Literal[
        "table", "image", "hypercube", "array", "tokens", "graph", "dictionary", "features"
    ]
    scaling: str
    image_shape: tuple[int, int, int] | None = None
    target: str | None = None
    feature_names: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    context: Mapping[str, Any] = field(default_factory=dict)
    default_model: str = "mlp"
    texts: np.ndarray | None = None
    encoding: Encoding | None = None
    _text_choice: TextChoice = TextChoice(False)
    # How a row of `x` is cut into entries, if the inputs came as a dictionary.
    _layout: Layout = ()
    # Where the official test rows begin, if the source has any.
    _test_start: int | None = None
    # A table, which of its rows these are, its input columns, and notes that outlast an encoding.
    _table: Table | None = None
    _rows: Any = None
    _columns: Mapping[str, Column] = field(default_factory=dict)
    _reading_notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, x: {self.x.shape}, {len(self.classes)} classes)"

    @property
    def indexed(self) -> bool:
        """Whether `x` holds tokens, nodes or packed dictionaries, which must never be scaled."""
        return self.x.dtype.kind == "i" or bool(self._layout)

    def split(self, seed: int = 0, *, test: Any = None) -> Split:
        """Training rows in seeded random order, and test rows.

        The test rows are `test` (anything that `load` takes), else the official test set, else a
        random fifth. The shuffle is not stratified, so every prefix of the training rows is a
        random sample. Copies of a row stay on one side, and every class gets a training row. An
        encoding or a vocabulary is fitted again, on the training rows alone.

        >>> from occamlab.data import load
        >>> train, test = load("boolean:n=7").split(seed=0)
        >>> len(train), len(test)
        (102, 26)
        """
        from occamlab.data.splitting import split  # which needs the readers, which need Dataset

        return split(self, seed, test)


class Split(NamedTuple):
    """Training and test rows, with the same classes and the same encoding."""

    train: Dataset
    test: Dataset
