import numpy as np
import pytest

from occamlab import InputError
from occamlab.complexity import lz, targets_by_lz


def test_groups_hold_distinct_tables_of_their_complexity_over_the_whole_range():
    groups = targets_by_lz(7, samples=50)
    assert list(groups) == sorted(groups)
    assert (min(groups), len(groups[7.0])) == (7, 2)
    assert max(groups) > 149  # the mean of random strings
    assert all((lz(tables) == k).all() for k, tables in groups.items())
    tables = np.concatenate(list(groups.values()))
    assert len(np.unique(tables, axis=0)) == len(tables)
    assert np.bincount(tables.sum(axis=1, dtype=int))[4:-4].tolist() == [50] * 121
    assert (np.diff(groups[140.0].sum(axis=1, dtype=int)) < 0).any()  # not sorted by weight
    assert np.array_equal(groups[140.0], targets_by_lz(7, samples=50)[140.0])


def test_too_many_samples_are_refused():
    with pytest.raises(InputError, match=r"past the limit of .* at n=7"):
        targets_by_lz(7, samples=1e9)
