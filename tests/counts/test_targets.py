import numpy as np
import pytest

from occamlab import InputError
from occamlab.counts.boolean import targets
from occamlab.data import hypercube


def variables_used(table, n):
    cube = table.reshape((2,) * n)
    return [i for i in range(n) if not np.array_equal(cube, np.flip(cube, i))]


def test_parity_is_the_sum_of_its_variables():
    x, subsets = hypercube(5), set()
    assert np.array_equal(targets.parity(5), x.sum(axis=1) % 2)
    assert np.array_equal(targets.parity(5, 2), x[:, :2].sum(axis=1) % 2)
    for seed in range(200):
        table = targets.parity(5, 3, seed=seed)
        used = variables_used(table, 5)
        assert np.array_equal(table, x[:, used].sum(axis=1) % 2)
        subsets.add(tuple(used))
    assert [len(subset) for subset in subsets] == [3] * 10


def test_entropy_has_t_ones_anywhere():
    tables = np.array([targets.entropy(4, 5, seed=seed) for seed in range(400)])
    assert (tables.sum(axis=1) == 5).all()
    assert np.abs(tables.mean(axis=0) - 5 / 16).max() < 4 * np.sqrt(5 / 16 * 11 / 16 / 400)


def test_sparse_functions_depend_on_the_last_variables():
    used = {i for seed in range(10) for i in variables_used(targets.sparse(7, 3, seed=seed), 7)}
    assert used == {4, 5, 6}
    assert variables_used(targets.repeated(7, "01001"), 7) == list(range(7))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: targets.parity(3, 4), "k is 4, past the limit of 3"),
        (lambda: targets.parity(64), "n is 64, past the limit of 20"),
        (lambda: targets.entropy(3, 9), "t is 9"),
        (lambda: targets.repeated(3, "012"), "string of bits"),
        (lambda: targets.repeated(2, "01001"), "5 bits"),
    ],
)
def test_mistakes_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
