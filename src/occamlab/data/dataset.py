"""The data set that users hold, and the two ways to make one."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from occamlab._core.arguments import whole_number
from occamlab._core.errors import InputError
from occamlab.data import graphs, limits, splitting
from occamlab.data.encoding.encoding import Encoding
from occamlab.data.encoding.tokens import DEFAULT_TOKENS, TextChoice, Texts
from occamlab.data.examples import Arrays, Split
from occamlab.data.labels import require_classes
from occamlab.data.sources import read
from occamlab.data.tabular import Columns, require_inputs


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Arrays):
    """Inputs and class labels, with an account of how they were read. Made by `load`.

    It also has the attributes of `Examples`, such as `classes`, `scaling` and `notes`.

    Attributes:
        x: float32 inputs, one per row. A table's encoding is fitted on all its rows here, so
            use `split` for anything that is scored on held-out rows. Tokens and nodes are int64.
        y: int64 indices into `classes`.
        feature_names: one name per column of `x`, if they have names.
    """

    @property
    def texts(self) -> np.ndarray | None:
        """The text of each row, if `x` holds its tokens."""
        return self.raw.texts if isinstance(self.raw, Texts) else None

    @property
    def text_choice(self) -> TextChoice:
        return self.raw.choice if isinstance(self.raw, Texts) else TextChoice(False)

    @property
    def encoding(self) -> Encoding | None:
        """How a table's columns became `x`. It can be saved, and applied to new rows."""
        return self.raw.encoding if isinstance(self.raw, Columns) else None

    def split(self, seed: int = 0, *, test: Any = None) -> Split[Self]:
        """Training rows in seeded random order, and test rows.

        The test rows are `test` (anything that `load` takes), else the official test set, else a
        random fifth. The shuffle is not stratified, so every prefix of the training rows is a
        random sample. Copies of a row stay on one side, and every class gets a training row. An
        encoding or a vocabulary is fitted again, on the training rows alone.

        >>> train, test = load("boolean:n=7").split(seed=0)
        >>> len(train), len(test)
        (102, 26)
        """
        if test is not None:
            try:
                test = Dataset(**vars(read(test, None, self.text_choice, like=self)))
            except InputError as error:
                raise InputError(f"In the test set: {error}") from error
        return splitting.split(self, seed, test)


def load(
    source: Any,
    *,
    target: str | None = None,
    text: str | Literal[False] | None = None,
    max_tokens: int | None = None,
) -> Dataset:
    """Read a classification data set.

    Args:
        source: a name ("digits", "mnist", "fashion-mnist", "cifar-10", "cifar-100",
            "boolean:n=7", "gaussian:rows=1000,dim=256"); a folder of MNIST or CIFAR files; a CSV,
            TSV, Excel, ODS, Parquet, JSON, ARFF, LIBSVM or npz file; a folder with Parquet parts or
            a graph; a pandas, Polars or Arrow table; a torch Dataset; or an `(x, y)` pair, whose
            `x` may also be a table, texts or a dictionary of arrays.
        target: the label column of a table, where it is not obvious. Also the label array of an
            npz file, the rule for "boolean", and "fine" or "coarse" for CIFAR-100.
        text: the column of a table to read as tokens, or False for none. By default, prose is
            read if its name says so ("text", "review") or no other column is usable.
        max_tokens: where a text is cut (128).

    >>> load("digits")
    Dataset('digits', x: (1797, 64), 10 classes)
    """
    if not (isinstance(text, str | None) or text is False) or text == "":
        raise InputError(f"text must be a column's name or False, not {text!r}.")
    most = DEFAULT_TOKENS if max_tokens is None else max_tokens
    most = whole_number("max_tokens", most, 1, limits.MAX_TOKENS)
    data = read(source, None if target is None else str(target), TextChoice(text, most))
    if (text or max_tokens) and (not isinstance(data.raw, Texts) or data is source):
        option = "text" if text else "max_tokens"
        raise InputError(f"{option} does not apply: no text was read from {data.name}.")
    return data if isinstance(data, Dataset) else _checked(data)


def from_edges(
    edges: Any, y: Any, *, features: Any = None, train: Any = None, test: Any = None
) -> Dataset:
    """A node classification task. Its `x` holds node numbers, and `context["graph"]` the graph.

    Edges count in both directions. Repeated edges and self-loops are dropped.

    Args:
        edges: Pairs of node numbers, from 0: shape (edges, 2), or (2, edges) like an `edge_index`,
            which is how shape (2, 2) is read. Or a SciPy sparse adjacency matrix.
        y: A label for each node. NaN, None or -1 marks a node without one, unless the labels are
            -1 and 1. Such nodes stay in the graph.
        features: A dense or sparse row for each node. By default each has one of its own.
        train, test: Masks or node numbers. If one is left out, it is every other labelled node. If
            both are, `split` holds out a random fifth.

    >>> data = from_edges([(0, 1), (1, 0), (1, 2), (2, 3)], ["a", "a", None, "b"])
    >>> data.x.ravel().tolist(), data.context["graph"]
    ([0, 1, 3], Graph(4 nodes, 3 edges, 4 features))
    """
    return _checked(graphs.assemble(edges, y, features, train, test, []))


def _checked(data: Arrays) -> Dataset:
    require_classes(data)
    require_inputs(data, data.name)
    return Dataset(**vars(data))
