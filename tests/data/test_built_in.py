import itertools

import numpy as np
import pytest
from sklearn.datasets import load_digits

from occamlab import InputError
from occamlab.data import hypercube, load


def test_digits():
    data, (x, y) = load("digits"), load_digits(return_X_y=True)
    assert np.array_equal(data.x * 16, x)
    assert np.array_equal(data.y, y)
    assert (data.kind, data.image_shape, data.x.dtype) == ("image", (1, 8, 8), np.float32)


@pytest.mark.parametrize("n", [1, 3, 7])
def test_hypercube_is_in_truth_table_order(n):
    assert hypercube(n).dtype == np.float32
    assert np.array_equal(hypercube(n), list(itertools.product((0, 1), repeat=n)))


@pytest.mark.parametrize(
    ("source", "target", "table"),
    [
        ("boolean:n=3", None, "00010111"),
        ("boolean:n=3", "parity", "01101001"),
        ("Boolean:n=2,target=and", None, "0001"),
        ("boolean:n=2", "or", "0111"),
        ("boolean:n=2", "first", "0011"),
        ("boolean:n=2,target=0010", None, "0010"),
        ("boolean", "01" * 8, "01" * 8),
    ],
)
def test_boolean_labels(source, target, table):
    data = load(source, target=target)
    assert ("".join(map(str, data.y)), data.kind) == (table, "hypercube")
    assert np.array_equal(load(data.name).y, data.y)


def test_gaussian():
    data = load("gaussian:rows=2000,dim=8")
    np.testing.assert_allclose(np.cov(data.x.T), np.eye(8), atol=0.12)
    assert np.array_equal(data.y, data.x.sum(axis=1) > 0)
    assert np.array_equal(data.x, load(data.name).x)
    assert not np.array_equal(data.x, load("gaussian:rows=2000,dim=8,seed=1").x)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("boolean:n=40", "past the limit of 20"),
        ("boolean:n=0", "at least 1"),
        ("boolean:n=3,target=0110", "has 8 bits, not 4"),
        ("boolean:target=0000", "only one class"),
        ("boolean:target=xor", "one of 'majority', 'parity'"),
        ("gaussian:size=3", "no option 'size'"),
        ("gaussian:rows=1e9", "past the limit"),
        ("digits:n=3", "takes no options"),
        ("digit", "Did you mean 'digits'"),
        ("", "No such file"),
    ],
)
def test_bad_names(source, cause):
    with pytest.raises(InputError, match=cause):
        load(source)
