import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from occamlab import InputError
from occamlab.data import load


def numbered(rows):
    return load((np.arange(rows), np.arange(rows) % 2))


@given(st.integers(5, 200), st.integers(0, 2**63 - 1))
def test_a_split_is_a_seeded_partition(rows, seed):
    train, test = numbered(rows).split(seed)
    assert sorted([*train.x[:, 0], *test.x[:, 0]]) == list(range(rows))
    assert len(test) == round(rows / 5)
    assert (train.x[:, 0] % 2 == train.y).all()
    assert (test.x[:, 0] % 2 == test.y).all()
    assert np.array_equal(train.x, numbered(rows).split(seed).train.x)


def test_a_prefix_of_the_training_rows_is_an_unstratified_sample():
    data = load((np.arange(100), np.arange(100) >= 50))
    ones = [data.split(seed).train.y[:20].sum() for seed in range(400)]
    assert np.mean(ones) == pytest.approx(10, abs=0.4)
    assert np.var(ones) == pytest.approx(20 / 4 * 80 / 99, rel=0.25)  # hypergeometric


def test_nothing_is_fitted_on_the_test_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=50), "b": 1.0, "c": ["p", "q"] * 25})
    frame["label"] = rng.integers(2, size=50)
    frame.loc[::7, "a"] = np.nan
    before = load(frame).split(3).train
    held_out = numbered(50).split(3).test.x[:, 0].astype(int)
    frame.loc[held_out, ["a", "b", "c"]] = [1000.0, 2.0, "new"]
    data = load(frame)
    train, test = data.split(3)
    assert data.feature_names == ("a", "b", "c=new", "c=p", "c=q")
    assert train.feature_names == test.feature_names == ("a", "c=p", "c=q")
    assert np.array_equal(train.x, before.x)
    assert "Left out as constant: 'b'." in train.notes
    seen = frame["a"].drop(held_out)
    seen = seen.fillna(seen.median())
    np.testing.assert_allclose(test.x, [[(1000 - seen.mean()) / seen.std(ddof=0), 0, 0]] * 10, 1e-6)
    assert "Encoded 10 cells as zeros, for a category not seen in training, in 'c'." in test.notes


@pytest.mark.parametrize("loaded", [False, True])
def test_a_separate_test_table_is_matched_by_name(write, loaded):
    data = load(write("a,c,kind\n1,1,cat\n3,x,dog\n1,1,eel\n3,x,eel\n"), target="kind")
    path = write("kind;c;a\neel;1;4,5\ndog;1;\n", "test.csv")
    other = write("kind;c;a;z\neel;1;4,5;1\ndog;1;;2\n", "other.csv")
    train, test = data.split(test=load(other, target="kind") if loaded else path)
    assert len(train) == 4
    assert (test.classes, test.y.tolist()) == (("cat", "dog", "eel"), [2, 1])
    assert test.x.tolist() == [[2.5, 1, 0], [0, 1, 0]]


def test_a_separate_test_set_may_have_one_class():
    train, test = numbered(10).split(test=([[7.5]], [1]))
    assert (len(train), test.x.tolist(), test.y.tolist()) == (10, [[7.5]], [1])


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (pd.DataFrame({"b": [1.0], "label": ["u"]}), "lacks the columns 'a'"),
        (pd.DataFrame({"a": ["big"], "label": ["u"]}), "'a' holds numbers in the training set"),
        (pd.DataFrame({"a": [1.0], "label": ["w"]}), "classes that the training set lacks: 'w'"),
        (pd.DataFrame({"a": [1e300], "label": ["u"]}), "too large for float32"),
        (pd.DataFrame({"a": [1.0]}), "In the test set: .* no column 'label'"),
        (([[1.0]], ["u"]), "both be tables"),
    ],
)
def test_test_sets_that_do_not_fit(test, cause):
    data = load(pd.DataFrame({"a": [0.5, 1.5, 4.0], "label": ["u", "v", "u"]}))
    with pytest.raises(InputError, match=cause):
        data.split(test=test)


def test_shapes_must_agree():
    with pytest.raises(InputError, match=r"shape \(2,\), but a training input has shape \(1,\)"):
        numbered(10).split(test=([[1, 2]], [0]))


def test_tiny_sets_and_rare_classes():
    with pytest.raises(InputError, match="needs at least 3"):
        numbered(2).split()
    held_out = int(numbered(6).split(0).test.x[0, 0])
    y = np.array(["a", "b"] * 3)
    y[held_out] = "c"
    train, test = load((np.arange(6), y)).split(0)
    assert train.classes == test.classes == ("a", "b", "c")
    assert "These classes have no training row: 'c'." in train.notes
    with pytest.raises(InputError, match=r"all 5 training rows .* have one class"):
        load((np.arange(6), y == "c")).split(0)
