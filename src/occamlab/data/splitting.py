"""Training and test rows, with nothing fitted on the test rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from occamlab.arguments import seed_number
from occamlab.data.dataset import Dataset, Split
from occamlab.data.packing import require_same_layout
from occamlab.data.sources import read
from occamlab.data.tables.encoding import Encoding
from occamlab.data.tokens import tokenized
from occamlab.errors import InputError
from occamlab.messages import counted, listing, quoted

TEST_SHARE = 0.2


def split(data: Dataset, seed: int, test_source: Any) -> Split:
    order = np.random.default_rng(seed_number(seed)).permutation(data._test_start or len(data))
    if test_source is not None:
        test = _read_test_set(test_source, data)
        origin = f"The test set is {counted(len(test), 'row')} given separately ({test.name})."
    elif data._test_start is not None:
        test = _rows(data, slice(data._test_start, None))
        origin = f"The test set is the {counted(len(test), 'row')} that the source sets aside."
    else:
        if len(data) < 3:
            raise InputError(f"{data.name} has {len(data)} rows; a split needs at least 3.")
        cut = len(data) - round(TEST_SHARE * len(data))
        order, test = order[:cut], _rows(data, order[cut:])
        origin = f"The test set is a random {len(test):,} of the {len(data):,} rows."
    train = _rows(data, order)
    notes = (origin, *_absent_classes(train, seed))
    if data.texts is not None:
        train, test = tokenized([train, test], "the training rows")
    if data._columns:
        return _encoded_afresh(train, test, notes)
    return Split(
        replace(train, notes=(*train.notes, *notes)), replace(test, notes=(*test.notes, *notes))
    )


def _rows(data: Dataset, rows: np.ndarray | slice) -> Dataset:
    columns = tuple(column.take(rows) for column in data._columns)
    texts = None if data.texts is None else data.texts[rows]
    return replace(
        data, x=data.x[rows], y=data.y[rows], texts=texts, _columns=columns, _test_start=None
    )


def _absent_classes(train: Dataset, seed: int) -> list[str]:
    counts = np.bincount(train.y, minlength=len(train.classes))
    if np.count_nonzero(counts) < 2:
        raise InputError(
            f"With seed {seed}, all {len(train):,} training rows of {train.name} have one class, "
            f"{quoted(train.classes[train.y[0]])}. The other classes need more rows."
        )
    absent = [name for name, count in zip(train.classes, counts, strict=True) if not count]
    return [f"These classes have no training row: {listing(absent)}."] if absent else []


def _encoded_afresh(train: Dataset, test: Dataset, split_notes: tuple[str, ...]) -> Split:
    encoding = Encoding.fit(train._columns)
    encoding.require_features(f"the training rows of {train.name}")

    def encoded(part: Dataset) -> Dataset:
        x, filled = encoding.apply(part._columns)
        return replace(
            part,
            x=x,
            feature_names=encoding.feature_names,
            scaling=encoding.scaling("the training rows"),
            notes=(*part._reading_notes, *encoding.notes, *filled, *split_notes),
        )

    return Split(encoded(train), encoded(test))


def _read_test_set(source: Any, train: Dataset) -> Dataset:
    try:
        test = read(source, None, default_target=train.target, text=train._text_choice)
    except InputError as error:
        raise InputError(f"In the test set: {error}") from error
    if test._test_start is not None:
        test = _rows(test, slice(test._test_start, None))
    if len({getattr(part.context.get("graph"), "fingerprint", None) for part in (train, test)}) > 1:
        raise InputError("The training and test sets must be nodes of one graph, or neither.")
    if (test.texts is None) != (train.texts is None):
        raise InputError("The training and test sets must both be texts, or neither.")
    if bool(test._columns) != bool(train._columns):
        raise InputError("The training and test sets must both be tables, or neither.")
    require_same_layout(train._layout, test._layout, ("The training set", "the test set"))
    if not train._columns and train.texts is None:
        if test.x.shape[1:] != train.x.shape[1:]:
            raise InputError(
                f"A test input has shape {test.x.shape[1:]}, "
                f"but a training input has shape {train.x.shape[1:]}."
            )
        if test.scaling != train.scaling:
            warning = "The test set came in another form than the training set: check its scale."
            test = replace(test, notes=(*test.notes, warning))
    index = {name: i for i, name in enumerate(train.classes)}
    if unknown := [test.classes[i] for i in np.unique(test.y) if test.classes[i] not in index]:
        raise InputError(
            f"The test set has classes that the training set lacks: {listing(unknown)}. "
            f"The training classes are {listing(train.classes)}."
        )
    renumbered = np.array([index.get(name, -1) for name in test.classes], dtype=np.int64)
    return replace(test, y=renumbered[test.y], classes=train.classes)
