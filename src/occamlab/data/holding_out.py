"""Which rows to test on, where they come in groups or in an order of time."""

from typing import NamedTuple

import numpy as np

from occamlab._core.errors import InputError
from occamlab._core.messages import counted, listing
from occamlab.data.examples import Arrays, Tag, TestOrigin

TEST_SHARE = 0.2
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.6  # beyond these, one side is too small to be of use
_OVERSHOOT, _FEWEST_GROUPS, _FEW_GROUPS = 1.5, 3, 10
_OR_GIVE = "or give the test rows with --test (test= in Python)"


class Parting(NamedTuple):
    """Two masks of the rows. A row can be in neither."""

    is_train: np.ndarray
    is_test: np.ndarray
    origin: TestOrigin
    notes: list[str]


def whole_groups(groups: np.ndarray, classes: np.ndarray | None, seed: int) -> Parting:
    """Random groups that make about a fifth of the rows, and leave each class a training row."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < _FEWEST_GROUPS:
        raise InputError(
            f"The rows form {counted(len(sizes), 'group')}, and a split needs {_FEWEST_GROUPS}: to "
            f"train, to validate and to test. Choose a finer group, {_OR_GIVE}."
        )
    order, wanted = np.random.default_rng(seed).permutation(len(sizes)), TEST_SHARE * len(group)
    if classes is not None:
        keeper = np.full(classes.max() + 1, -1)
        np.maximum.at(keeper, classes, np.argsort(order)[group])
        order = np.delete(order, keeper[keeper >= 0])
    if not len(order):
        raise InputError(
            "No group can be held out without taking all of a class from the training rows. "
            f"Choose a finer group, {_OR_GIVE}."
        )
    chosen, rows = [], 0
    for each in order[: len(sizes) - _FEWEST_GROUPS + 1]:
        if rows + sizes[each] <= _OVERSHOOT * wanted and rows + sizes[each] / 2 <= wanted:
            chosen.append(each)
            rows += sizes[each]
            if rows >= wanted:
                break
    if rows < _LEAST_SHARE * len(group):
        nearest = order[np.abs(np.log(sizes[order] / wanted)).argmin()]
        chosen, rows = [nearest], sizes[nearest]
    largest = f"One group has {sizes.max():,} of the {len(group):,} rows"
    if not _LEAST_SHARE <= rows / len(group) <= _MOST_SHARE:
        raise InputError(
            f"{largest}, so no fifth can be held out. Choose a finer group, {_OR_GIVE}."
        )
    notes = [
        f"The test set is a random {len(chosen):,} of the {len(sizes):,} groups, with {rows:,} of "
        f"the {len(group):,} rows.",
        *_few(len(chosen)),
    ]
    if sizes.max() > len(group) / 2:
        notes.append(f"{largest}, so the model learns mostly from that one.")
    is_test = np.isin(group, chosen)
    return Parting(~is_test, is_test, "groups", notes)


def latest(time: Tag, groups: np.ndarray | None = None) -> Parting:
    """The rows from a cut in time on. With `groups`, only those of groups that begin after it."""
    times = starts = time.values
    if groups is not None:
        group = np.unique(groups, return_inverse=True)[1]
        first = np.full(group.max() + 1, np.inf)
        np.minimum.at(first, group, times)
        starts = first[group]
    cuts, rows = np.unique(starts), len(times)
    before = np.searchsorted(np.sort(times), cuts)
    after = rows - np.searchsorted(np.sort(starts), cuts)
    shares = after / (before + after)
    usable = (shares >= _LEAST_SHARE) & (shares <= _MOST_SHARE) & (before + after >= rows / 2)
    if not usable.any() and groups is None:
        values, sizes = np.unique(times, return_counts=True)
        raise InputError(
            f"{sizes.max():,} of the {rows:,} rows have one time, "
            f"{_shown(values[sizes.argmax()], time)}, so there is no latest fifth. Choose a finer "
            f"time, {_OR_GIVE}."
        )
    if not usable.any():
        raise InputError(
            "With both group and time, the test rows are groups that begin after the training rows "
            "end, but too few groups begin late. Give time alone to test on the future of known "
            "groups, or group alone to test on new groups."
        )
    cut = cuts[np.where(usable, np.abs(shares - TEST_SHARE), np.inf).argmin()]
    is_train, is_test = times < cut, starts >= cut
    count, since = f"{is_test.sum():,} of the {rows:,} rows", _shown(cut, time)
    if groups is None:
        note = f"The test set is the latest {count}, from {since} on."
        return Parting(is_train, is_test, "latest", [note])
    late = len(np.unique(groups[is_test]))
    notes = [f"The test set is the {counted(late, 'group')} from {since} on, with {count}."]
    if unused := int(np.sum(~is_train & ~is_test)):
        notes.append(
            f"Left out {counted(unused, 'row')} of earlier groups from then on: training on them "
            "would see the future, and testing on them a known group."
        )
    return Parting(is_train, is_test, "latest groups", [*notes, *_few(late)])


def overlaps(train: Arrays, test: Arrays) -> list[str]:
    """Notes on how far a test set that was not chosen here keeps to the groups and the times."""
    notes, of_all = [], f"of the {counted(len(test), 'test row')}"
    if train.group and len(np.unique(train.group.values)) < 2:
        raise InputError(
            "The training rows are all one group, so none can be held out to validate."
        )
    if train.group and test.group:
        if shared := np.isin(test.group.values, train.group.values).sum():
            notes.append(
                f"{shared:,} {of_all} share a group with training rows, which flatters the test "
                "error."
            )
    elif train.group:
        notes.append("The test rows have no groups, so they may share some with the training rows.")
    if train.time and test.time and test.time.is_date == train.time.is_date:
        if early := np.sum(test.time.values <= (end := train.time.values.max())):
            notes.append(
                f"{early:,} {of_all} are no later than the last training row "
                f"({_shown(end, train.time)}), which may flatter the test error."
            )
    elif train.time:
        notes.append("The test rows have no times to compare, so they may not be the latest.")
    return notes


def drifts(train: Arrays, test: Arrays) -> list[str]:
    """A note on the columns that tell the time in another way, such as a year or a counter."""
    if not train.feature_names:
        return []
    is_beyond = (test.x < train.x.min(axis=0)) | (test.x > train.x.max(axis=0))
    names = listing(np.compress(is_beyond.mean(axis=0) > 0.5, train.feature_names))
    note = f"Most test rows lie beyond the training range in {names}, so a model must extrapolate."
    return [note] if names else []


def _few(groups: int) -> list[str]:
    note = f"With {counted(groups, 'test group')}, the error is less sure than its interval says."
    return [note] if groups < _FEW_GROUPS else []


def _shown(value: float, time: Tag) -> str:
    if not time.is_date:
        return f"{value:.15g}"
    return str(np.datetime64(int(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
