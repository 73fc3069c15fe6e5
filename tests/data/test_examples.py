"""What every kind of numbered rows must do."""

import numpy as np
import pytest
from PIL import Image
from torch import nn

from occamlab.data import load, read_image_folder
from occamlab.data.readers.text import read_windows
from occamlab.features import extract
from occamlab.training.folds import deal_folds

X = np.arange(40.0).reshape(10, 2, 2)
Y = np.arange(10) % 2
# Checkpoints hold these digests of the training rows.
EXPECTED = {
    "arrays": ("array", "random", [(2, 2), (1, 2, 2), (4,)], "66728fde827ae720dcc37b73f8702b95"),
    "tokens": ("tokens", "given", [(2,)], "1e443aacafac1e5c76cf9b364d0758a7"),
    "text": ("text", "official", [(4,)], "e16c37b76be6984886fd3748388d3ba8"),
    "images": ("image folder", "official", [(3, 4, 4)], "367464041be7da90c53d4984c2dc4758"),
}


def split_of(source, folder):
    if source == "arrays":
        return load((X, Y)).split()
    if source == "tokens":
        return load((["a b", "b", "c a", "c", "b b"] * 2, Y)).split(test=(["a", "d"], [0, 1]))
    if source == "text":
        (folder / "a.txt").write_text("the cat sat on the mat " * 4)
        return read_windows(folder / "a.txt", context=4)
    for row in range(10):
        place = folder / ("train" if row < 8 else "val") / "ab"[row % 2]
        place.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (5, 5), (20 * row, 0, 0)).save(place / f"{row}.bmp")
    return read_image_folder(folder, size=4)


@pytest.fixture(params=EXPECTED)
def source(request):
    return request.param


def test_a_split_describes_itself_and_keeps_its_fingerprint(source, tmp_path):
    train, test = split = split_of(source, tmp_path)
    assert (train.kind, split.test_origin, train.views, train.fingerprint()) == EXPECTED[source]
    assert (test.classes, test.scaling, test.views) == (train.classes, train.scaling, train.views)
    assert train.indexed == (source in ("tokens", "text"))
    for shape in train.views:
        assert train.viewed(shape).input_shape == shape


def test_a_subset_is_some_rows_of_the_whole(source, tmp_path):
    train, rows = split_of(source, tmp_path).train, np.array([5, 0, 3, 2])
    some = train.subset(rows)
    assert (len(some), some.classes, some.kind) == (4, train.classes, train.kind)
    np.testing.assert_equal(some.take(np.array([2, 0])), train.take(np.array([3, 5])))
    assert some.fingerprint() not in (train.fingerprint(), train.subset(rows[::-1]).fingerprint())
    np.testing.assert_equal(some.groups(), tuple(each[rows] for each in train.groups()))
    assert [some.viewed(shape).input_shape for shape in some.views] == train.views
    assert set(deal_folds(train, 2, seed=0)) == {0, 1}


@pytest.mark.parametrize("source", ["arrays", "images"])
def test_features_read_any_rows(source, tmp_path):
    train = split_of(source, tmp_path).train
    x = train.take(np.arange(len(train)))[0].reshape(len(train), -1)
    model = nn.Sequential(nn.Flatten(), nn.Linear(x.shape[1], 2))
    np.testing.assert_array_equal(extract(model, train, batch_size=3), x)


def test_a_test_set_is_given_whatever_it_was_before():
    train, test = load((X, Y)).split()
    assert train.split(test=test).test_origin == "given"
    assert test.with_inputs(test.x, layout=(), scaling="").origin == "random"
