"""The rows and columns of runs stored in format 1, whose weights and counts fit no others.

Such a run was tested on the last fifth of the shuffled rows, copies or not, and had no inputs from
dates, lists, remarks or a column that counts the rows.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from occamlab.data import Dataset, Split
from occamlab.data.copies import copy_groups
from occamlab.data.encoding import roles
from occamlab.data.encoding.categories import Categories
from occamlab.data.encoding.columns import Column
from occamlab.data.holding_out import TEST_SHARE
from occamlab.data.splitting import random_split
from occamlab.data.tabular import Columns, comparable

_REMARKS = re.compile(r"(.* )?(comment|note|remark|description|review|text)s?")


def format_1_split(data: Dataset, seed: int, test: Any) -> Split:
    if isinstance(raw := data.raw, Columns) and raw.encoding:
        one_hot = {step.column for step in raw.encoding.steps if step.method == "one-hot"}
        first = next(iter(raw.table.cells))
        kept = {
            name: column
            for name, column in raw.columns.items()
            if _was_input(name, column, is_first=name == first, is_one_hot=name in one_hot)
        }
        data = replace(raw, columns=kept).encode(data, "all rows")
    if test is not None or data.test_start is not None or data.group or data.time:
        return data.split(seed, test=test)
    order = np.random.default_rng(seed).permutation(len(data))
    train, held_out = np.split(order, [len(data) - round(TEST_SHARE * len(data))])
    groups, notes = copy_groups(comparable(data)), []
    if seen := np.count_nonzero(np.isin(groups[held_out], groups[train])):
        notes.append(
            f"In this run's split, {seen:,} of the test rows repeat training rows, which flatters "
            "the test error. A new run keeps copies on one side."
        )
    return random_split(data, train, held_out, notes)


def _was_input(name: str, column: Column, *, is_first: bool, is_one_hot: bool) -> bool:
    if column.reading.kind not in ("number", "text", "category"):
        return False
    if isinstance(values := column.parts[""], Categories):
        texts = values.levels[:1000].to_pylist() or [""]
        is_long = len(texts) > 2 and np.mean([len(text.split()) for text in texts]) >= 3
        are_sentences = np.mean([text.endswith((".", "!", "?")) for text in texts]) > 0.5
        return is_one_hot and not (
            is_long and (are_sentences or _REMARKS.fullmatch(roles.words(name)))
        )
    if roles.words(name).endswith(" id") and len(np.unique(values)) > 20:
        return False
    is_counter = is_first and roles.counts_rows(column) and values[0] in (0, 1)
    return not is_counter and np.fmin.reduce(values) < np.fmax.reduce(values)
