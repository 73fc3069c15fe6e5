import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from occamlab import InputError
from occamlab.data import Encoding, load


def numbered(rows):
    return load((np.arange(rows), np.arange(rows) % 2))


@settings(max_examples=15)
@given(st.integers(5, 200), st.integers(0, 2**63 - 1))
def test_a_split_is_a_seeded_partition(rows, seed):
    train, test = numbered(rows).split(seed)
    assert sorted([*train.x[:, 0], *test.x[:, 0]]) == list(range(rows))
    assert len(test) == round(rows / 5)
    assert (train.x[:, 0] % 2 == train.y).all()
    assert (test.x[:, 0] % 2 == test.y).all()
    assert np.array_equal(train.x, numbered(rows).split(seed).train.x)


@pytest.mark.slow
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
        (pd.DataFrame({"b": [1.0], "label": ["u"]}), "has no column 'a'"),
        (pd.DataFrame({"a": ["big"], "label": ["u"]}), "'a'.* 'big' among numbers"),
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


def test_too_few_rows():
    with pytest.raises(InputError, match="needs at least 3"):
        numbered(2).split()
    with pytest.raises(InputError, match="too few rows to train on each class"):
        load((np.arange(3), ["a", "b", "c"])).split()


def test_a_rare_class_always_has_a_training_row():
    data = load((np.arange(20), ["a"] * 9 + ["b"] * 9 + ["c", "d"]))
    for seed in range(30):
        train, test = data.split(seed)
        assert (set(train.y), len(test)) == ({0, 1, 2, 3}, 4)


def repeated(kind):
    """300 rows, which are 100 different ones three times over."""
    x, y = np.tile(np.random.default_rng(0).normal(size=(100, 4)), (3, 1)), np.arange(300) % 2
    if kind == "texts":
        return [f"part {i % 10} of {i % 100} by {i % 100 % 7}" for i in range(300)], y
    return (x, y) if kind == "arrays" else pd.DataFrame(x).assign(id=range(300), label=y)


@pytest.mark.parametrize("kind", ["arrays", "table", "texts"])
def test_copies_stay_on_one_side(kind):
    train, test = load(repeated(kind)).split(1)
    seen, unseen = ({*map(str, p.x if p.texts is None else p.texts)} for p in (train, test))
    assert (len(train), len(test), len(seen), len(unseen)) == (240, 60, 80, 20)
    assert not seen & unseen
    assert "200 of the rows repeat others. Copies were kept on one side." in train.notes


def test_natural_repeats_are_split_at_random():
    x = np.random.default_rng(0).integers(2, size=(500, 6))
    train, test = load((x, x[:, 0])).split(3)
    assert np.array_equal(test.x, x[np.random.default_rng(3).permutation(500)[400:]])
    assert "repeat" not in " ".join(train.split(test=test).train.notes)


@pytest.mark.slow
def test_real_copies_stay_on_one_side(real_data):
    train, test = load(real_data / "tables" / "winequality-red.csv").split()
    assert not {*map(bytes, train.x)} & {*map(bytes, test.x)}
    assert abs(len(test) - 320) < 4


def test_a_test_set_that_repeats_training_rows_is_named():
    frame = repeated("table")
    train, _ = load(frame[:80]).split(test=frame[70:100])
    assert train.notes[-1].startswith("10 of the test rows repeat training rows")


def test_the_encoding_is_saved_as_json_and_reads_new_rows_as_it_read_the_old(write, tmp_path):
    rows = (f"{i},5 kg;{13 + i % 9}/0{1 + i % 3}/2024;0{i % 2}7;{i % 2}" for i in range(20))
    train, _ = load(write("\n".join(["mass;day;code;label", *rows]))).split()
    train.encoding.save(tmp_path / "encoding.json")
    encoding = Encoding.load(tmp_path / "encoding.json")
    assert encoding == train.encoding
    # Alone, these could be 1.5 kg or 1,500 kg, and the 2nd of March or the 3rd of February.
    new = write('code,extra,day,mass\n017,x,02/03/2024,"1,500 kg"\nnew,y,,\n', "new.csv")
    typed = pd.DataFrame(
        {"mass": [1.5, None], "day": pd.to_datetime(["2024-03-02", None]), "code": ["017", "new"]}
    )
    x = encoding.apply(new)
    assert np.array_equal(x, encoding.apply(typed))
    assert x[:, -2:].tolist() == [[0, 1], [0, 0]]
    whole = encoding.apply(tmp_path / "table.csv")
    assert np.array_equal(whole[np.random.default_rng(0).permutation(20)[:16]], train.x)
    with pytest.raises(InputError, match="no column 'code'"):
        encoding.apply(typed.drop(columns="code"))
    with pytest.raises(InputError, match="'day' holds dates in the training set, but numbers"):
        encoding.apply(typed.assign(day=1))
    with pytest.raises(InputError, match="not a saved encoding"):
        encoding.save(new)
    saved = json.loads((tmp_path / "encoding.json").read_text())
    with pytest.raises(InputError, match="has format 2"):
        Encoding.load(write(json.dumps(saved | {"format": 2}), "newer.json"))
