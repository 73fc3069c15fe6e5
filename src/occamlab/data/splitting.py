"""Training and test rows, with nothing fitted on the test rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from occamlab._core.arguments import seed_number
from occamlab._core.errors import InputError
from occamlab._core.messages import counted, listing, quoted
from occamlab.data.copies import copy_groups, row_keys
from occamlab.data.dataset import Dataset, Split
from occamlab.data.packing import require_same_layout
from occamlab.data.sources import read
from occamlab.data.tables import build
from occamlab.data.tokens import tokenized

TEST_SHARE = 0.2
RANDOM_TEST_SET = "The test set is a random"  # how its note starts
_ROWS = "the training rows"


def split(data: Dataset, seed: int, test_source: Any) -> Split:
    order = np.random.default_rng(seed_number(seed)).permutation(data._test_start or len(data))
    if test_source is not None:
        test = _read_test_set(test_source, data)
        notes = [f"The test set is {counted(len(test), 'row')} given separately ({test.name})."]
    elif data._test_start is not None:
        test = _take(data, slice(data._test_start, None))
        notes = [f"The test set is the {counted(len(test), 'row')} that the source sets aside."]
    else:
        is_test, notes = _held_out(data, order)
        return random_split(data, order[~is_test], order[is_test], notes)
    train, test = _fitted(_take(data, order), test, notes)
    repeats = np.count_nonzero(np.isin(row_keys(test.x), row_keys(train.x)))
    if repeats and copy_groups(np.concatenate([train.x, test.x]))[len(train) :].min() < len(train):
        note = f"{repeats:,} of the test rows repeat training rows, which flatters the test error."
        train, test = (replace(part, notes=(*part.notes, note)) for part in (train, test))
    return Split(train, test)


def random_split(data: Dataset, train: np.ndarray, test: np.ndarray, notes: list[str]) -> Split:
    """The split into these rows, which were drawn at random."""
    origin = f"{RANDOM_TEST_SET} {len(test):,} of the {len(data):,} rows."
    return _fitted(_take(data, train), _take(data, test), [origin, *notes])


def _held_out(data: Dataset, order: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Which of the shuffled rows are for testing: the last fifth, less each class's first."""
    if len(data) < 3:
        raise InputError(f"{data.name} has {len(data)} rows; a split needs at least 3.")
    groups = copy_groups(build.comparable(data))
    place = np.argsort(order)[groups[order]]  # a copy takes the place of its original
    place[np.isin(place, place[np.unique(data.y[order], return_index=True)[1]])] = -1
    if not (is_test := place >= max(0, np.sort(place)[-round(TEST_SHARE * len(data))])).any():
        raise InputError(f"{data.name} has too few rows to train on each class and test on others.")
    notes = []
    if copies := np.count_nonzero(groups != np.arange(len(data))):
        notes.append(f"{copies:,} of the rows repeat others. Copies were kept on one side.")
    return is_test, notes


def _take(data: Dataset, rows: np.ndarray | slice) -> Dataset:
    texts, places = (None if each is None else each[rows] for each in (data.texts, data._rows))
    x = data.x[:, :0] if data._table else data.x  # which will be encoded again
    return replace(data, x=x[rows], y=data.y[rows], texts=texts, _rows=places, _test_start=None)


def _fitted(train: Dataset, test: Dataset, notes: list[str]) -> Split:
    """Both parts, with an encoding or a vocabulary from the training rows."""
    if len(present := np.unique(train.y)) < 2:
        only = quoted(train.classes[present[0]])
        raise InputError(f"All training rows of {train.name} have one class, {only}.")
    if absent := listing(np.delete(train.classes, present)):
        notes = [*notes, f"These classes have no training row: {absent}."]
    if train.texts is not None:
        train, test = tokenized([train, test], _ROWS)
    if train._table and test._table:
        train = build.encoded(train, _ROWS)
        build.require_inputs(train, f"{_ROWS} of {train.name}")
        if train.encoding and test._table is not train._table:
            test = replace(test, _columns=train.encoding.read(test._table))
        test = build.encoded(test, _ROWS, train.encoding)
    return Split(*(replace(part, notes=(*part.notes, *notes)) for part in (train, test)))


def _read_test_set(source: Any, train: Dataset) -> Dataset:
    try:
        test = read(source, None, train._text_choice, like=train)
    except InputError as error:
        raise InputError(f"In the test set: {error}") from error
    if test._test_start is not None:
        test = _take(test, slice(test._test_start, None))
    if len({getattr(part.context.get("graph"), "fingerprint", None) for part in (train, test)}) > 1:
        raise InputError("The training and test sets must be nodes of one graph, or neither.")
    if (test.texts is None) != (train.texts is None):
        raise InputError("The training and test sets must both be texts, or neither.")
    if bool(test._table) != bool(train._table):
        raise InputError("The training and test sets must both be tables, or neither.")
    require_same_layout(train._layout, test._layout, ("The training set", "the test set"))
    if not train._table and train.texts is None:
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
