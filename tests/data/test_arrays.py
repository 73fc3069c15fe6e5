import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
import torch

from occamlab import InputError
from occamlab.data import load

X = np.arange(12).reshape(6, 2)
Y = np.array([10, 9, 10, 9, 2, 2])


@pytest.mark.parametrize(
    "source",
    [
        (X, Y),
        (X.tolist(), Y.tolist()),
        (X.astype(">f8"), Y.astype(">i4")),
        (X.astype(np.uint8), Y.astype(np.float16)[:, None]),
        (scipy.sparse.csr_array(X), Y.astype("S")),
        (torch.tensor(X, dtype=torch.bfloat16, requires_grad=True), torch.tensor(Y)),
        torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y)),
        torch.utils.data.StackDataset(torch.tensor(X), torch.tensor(Y)),
    ],
)
def test_values_are_kept(source):
    data = load(source)
    assert (data.x.dtype, data.y.dtype, data.kind) == (np.float32, np.int64, "array")
    assert np.array_equal(data.x, X)
    assert (data.classes, data.y.tolist()) == (("2", "9", "10"), [2, 1, 2, 1, 0, 0])
    assert load(data) is data


def test_images_are_not_rescaled():
    data = load((np.full((6, 3, 5, 5), 255, np.uint8), Y))
    assert (data.kind, data.image_shape, data.x.max()) == ("image", (3, 5, 5), 255)
    assert "channels-last" in load((np.zeros((6, 5, 5, 3)), Y)).notes[0]


def test_one_hot_labels():
    assert load((X, np.eye(3)[[2, 0, 1, 1, 0, 2]])).y.tolist() == [2, 0, 1, 1, 0, 2]


def test_a_hundred_numbered_classes_are_not_continuous():
    assert len(load((np.zeros(200), np.arange(200) % 100)).classes) == 100


def test_loss_of_precision_is_stated():
    for x in (X + 2**24, X / 10 + 1e7):
        assert "Rounding to float32" in load((x, Y)).notes[0]
    assert load((X / 10, Y)).notes == ()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((np.where(X == 5, np.nan, X), Y), r"x holds NaN at index \[2, 1\]"),
        ((np.where(X == 5, np.inf, X), Y), "x holds an infinite value"),
        ((X * 1e300, Y), "too large for float32"),
        ((np.ma.masked_equal(X, 5), Y), "masked"),
        ((np.broadcast_to(0.0, (10**5, 10**5)), Y), "past the limit"),
        ((X, np.where(Y == 2, np.nan, Y)), "y holds NaN"),
        ((X, ["a", "b", np.nan, "a", "b", "a"]), "missing label .* at index 2"),
        ((X, Y[:5]), "6 rows but y has 5"),
        ((X, X[:, :, None]), "one label per row"),
        ((X, np.ones(6)), "only one class, '1'"),
        ((np.zeros(4004), np.arange(4004) % 1001), "1,001 classes, past the limit"),
        ((X[:0], Y[:0]), "no rows"),
        ((X[:, :0], Y), "no features"),
        (([[1, 2], [3]], [0, 1]), "not a rectangular array"),
        ((X.astype(str), Y), "must hold real numbers"),
        (X, "type ndarray"),
        (torch.utils.data.DataLoader([{"x": 1}]), "has no 'label', only 'x'"),
        (torch.utils.data.TensorDataset(torch.ones(3)), r"not an \(input, label\) pair"),
        (torch.utils.data.StackDataset([[1], [1, 2]], [0, 1]), r"Input 1 has shape \(2,\)"),
        (torch.utils.data.Subset([1], [5]), "Reading Subset raised IndexError"),
    ],
)
def test_bad_arrays(source, cause):
    with pytest.raises(InputError, match=cause):
        load(source)


def test_a_target_is_never_ignored():
    with pytest.raises(InputError, match="does not apply"):
        load((X, Y), target="label")


def test_random_transforms_repeat_and_leave_the_generator_alone():
    class Noisy(torch.utils.data.IterableDataset):
        def __iter__(self):
            return ((torch.rand(2), label) for label in "abab")

    state = torch.get_rng_state()
    first = load(Noisy())
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert np.array_equal(first.x, load(Noisy()).x)
    assert first.classes == ("a", "b")


def test_npz(tmp_path):
    path = tmp_path / "d.npz"
    for arrays, target in [({"X": X, "y": Y}, None), ({"pixels": X, "kind": Y}, "kind")]:
        np.savez(path, **arrays)
        assert np.array_equal(load(path, target=target).x, X)
    with pytest.raises(InputError, match=r"holds 'pixels', 'kind'.*--target"):
        load(path)
    np.savez_compressed(path, x_train=X, y_train=Y, x_test=-X[:2], y_test=Y[:2])
    train, test = load(path).split()
    assert (len(train), test.x.tolist(), test.y.tolist()) == (6, [[0, -1], [-2, -3]], [2, 1])
    np.savez(path, x_train=X, y_train=Y, x_test=X[:2], y_test=Y[:3])
    with pytest.raises(InputError, match="do not fit together"):
        load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="truncated"):
        load(path)
    np.savez(path, x=X, y=Y.astype(object))
    with pytest.raises(InputError, match="holds Python objects"):
        load(path)


@pytest.mark.slow
def test_loading_does_not_import_torch():
    code = "import sys, occamlab.data as d; d.load(([1, 2], [0, 1])); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_an_object_array_of_numbers_is_read():
    x = np.array([[0.5, True], [2, False], [3.0, np.True_]], dtype=object)
    assert load((x, [0, 1, 0])).x.tolist() == [[0.5, 1], [2, 0], [3, 1]]


def test_labels_that_differ_by_a_plus_sign_are_pointed_out():
    assert "look alike" in load((X, ["+1", "1", "-1"] * 2)).notes[0]
