"""What is saved is what is read, for drawn contents and drawn ways of saving them."""

import csv
import gzip
import tempfile
import unicodedata
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from occamlab import InputError
from occamlab.counts.boolean.truth_tables import read_table, spell_table
from occamlab.data import load
from occamlab.data.readers.text import read_windows
from occamlab.features.array_files import REQUIRED, read_arrays

pytestmark = pytest.mark.slow

ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
NEWLINES = st.sampled_from(["\n", "\r\n", "\r"])
SEEDS = st.integers(0, 2**32)
# Words that hold separators and quotes, but are no number, date or missing value.
WORDS = st.text("abé€ ,;|\"'#\n", max_size=5).map(lambda middle: f"w{middle}z")


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@st.composite
def tables(draw):
    rng, rows = np.random.default_rng(draw(SEEDS)), draw(st.integers(12, 30))
    towns, classes = (draw(st.lists(WORDS, min_size=2, max_size=3, unique=True)) for _ in "12")
    sizes = np.round(rng.normal(size=rows) * 10.0 ** draw(st.integers(0, 6)), 2)
    sizes[draw(st.lists(st.integers(0, rows - 1), max_size=3))] = np.nan
    columns = {
        "size": sizes,
        "town": rng.permutation(np.resize(towns, rows)),
        "label": rng.permutation(np.resize(classes, rows)),
    }
    return pd.DataFrame(columns)[draw(st.permutations(list(columns)))]


def assert_holds(data, frame):
    sizes = frame["size"].fillna(frame["size"].median())
    expected = pd.get_dummies(frame["town"], prefix="town", prefix_sep="=", dtype=float)
    expected["size"] = (sizes - sizes.mean()) / sizes.std(ddof=0)
    assert sorted(data.feature_names) == sorted(expected)
    np.testing.assert_allclose(data.x, expected[list(data.feature_names)], atol=1e-5)
    assert [data.classes[i] for i in data.y] == frame["label"].tolist()


@given(
    frame=tables(),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    missing=st.sampled_from(["", "NA", "?"]),
    index=st.booleans(),
    encoding=ENCODINGS,
    newline=NEWLINES,
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_delimited_tables(frame, marks, quoting, missing, index, encoding, newline, pack):
    written = frame.assign(
        size=[missing if np.isnan(x) else f"{x:.2f}".replace(".", marks[1]) for x in frame["size"]]
    )
    text = written.to_csv(sep=marks[0], quoting=quoting, index=index, lineterminator="\n")
    with scratch() as folder:
        (folder / "t.csv").write_bytes(pack(text.replace("\n", newline).encode(encoding)))
        assert_holds(load(folder / "t.csv"), frame)


@settings(max_examples=10)
@given(tables(), st.booleans(), st.integers(0, 3))
def test_workbooks_and_parquet(frame, index, offset):
    with scratch() as folder:
        frame.to_excel(folder / "t.xlsx", index=index, startrow=offset, startcol=offset)
        frame.to_parquet(folder / "t.parquet", index=index)
        for source in (folder / "t.xlsx", folder / "t.parquet", frame):
            assert_holds(load(source), frame)


@given(SEEDS, st.sampled_from(["t.csv", "t.csv.gz", "t.parquet", "t.npz"]))
def test_a_damaged_file_loads_or_is_refused(seed, name):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=12), "label": ["u", "v"] * 6})
    with scratch() as folder:
        path = folder / name
        if name == "t.npz":
            np.savez(path, x=frame[["a"]], y=np.arange(12) % 2)
        else:
            (frame.to_parquet if name == "t.parquet" else frame.to_csv)(path)
        content = np.fromfile(path, np.uint8)
        content[rng.integers(len(content), size=2)] = rng.integers(256, size=2)
        content.tofile(path)
        with suppress(InputError):
            data = load(path)
            assert len(data.x) == len(data.y)
            assert np.isfinite(data.x).all()


@given(
    seed=SEEDS,
    prefix=st.sampled_from(["", "n", "é"]),
    separator=st.sampled_from(" \t,;"),
    headers=st.booleans(),
    encoding=ENCODINGS,
    newline=NEWLINES,
)
def test_graphs(seed, prefix, separator, headers, encoding, newline):
    rng, count = np.random.default_rng(seed), 8
    pairs, y = rng.integers(count, size=(15, 2)), rng.permutation(count) % 2
    features = rng.normal(size=(count, 2)).astype(np.float32)
    files = {
        "edges": [("source", "target"), *((f"{prefix}{u}", f"{prefix}{v}") for u, v in pairs)],
        "labels": [("node", "label"), *((f"{prefix}{i}", y[i]) for i in rng.permutation(count))],
        "features": [
            ("node", "p", "q"),
            *((f"{prefix}{i}", *features[i]) for i in rng.permutation(count)),
        ],
    }
    with scratch() as folder:
        for role, rows in files.items():
            text = "".join(separator.join(map(str, row)) + "\n" for row in rows[not headers :])
            (folder / f"{role}.txt").write_text(text, encoding, newline=newline)
        data = load(folder)
    graph, expected = data.context["graph"], np.zeros((count, count))
    expected[tuple(pairs.T)] = expected[tuple(pairs.T[::-1])] = 1
    np.fill_diagonal(expected, 0)
    assert np.array_equal(graph.adjacency.toarray(), expected)
    assert np.array_equal(graph.features.toarray(), features)
    assert np.array_equal(data.y, y)


@given(st.text("ab é€“\n\t", max_size=40), ENCODINGS, NEWLINES, st.sampled_from(["NFC", "NFD"]))
def test_text_files(ending, encoding, newline, form):
    story = "Il était une fois, en été, " + ending
    saved = story if encoding == "cp1252" else unicodedata.normalize(form, story)
    with scratch() as folder:
        (folder / "a.txt").write_text(saved, encoding, newline=newline)
        text = read_windows(folder / "a.txt", context=1)
    assert "".join(part.classes[i] for part in text for i in part.tokens) == story


@given(
    seed=SEEDS,
    dtype=st.sampled_from(["u1", "<i8", ">i4", "f2", "<f4", ">f4", "f8"]),
    order=st.sampled_from("CF"),
    save=st.sampled_from([np.savez, np.savez_compressed]),
    case=st.sampled_from([str.lower, str.upper]),
)
def test_arrays(seed, dtype, order, save, case):
    x = np.random.default_rng(seed).integers(100, size=(6, 3))
    stored, y = x.astype(dtype, order=order), np.arange(6) % 2
    with scratch() as folder:
        save(folder / "data.npz", **{case("x"): stored, case("y"): y.astype(dtype)})
        data = load(folder / "data.npz")
        assert (data.x.tolist(), data.y.tolist()) == (x.tolist(), y.tolist())
        assert data.classes == ("0", "1")
        save(folder / "features.npz", **{case(name): stored for name in REQUIRED})
        for name in REQUIRED:
            np.save(folder / f"{case(name)}.npy", stored)
        for source in (folder / "features.npz", folder):
            read = {name: array.tolist() for name, array in read_arrays(source).items()}
            assert read == dict.fromkeys(REQUIRED, x.tolist())


@given(st.integers(1, 5), st.sampled_from(["", " ", "\t", "\r\n", "\xa0"]), st.data())
def test_truth_tables(n, blank, data):
    table = data.draw(st.text("01-", min_size=2**n, max_size=2**n))
    values = read_table(blank + blank.join(table), dont_cares=True)
    assert values.tolist() == [{"0": 0, "1": 1, "-": -1}[symbol] for symbol in table]
    assert spell_table(values) == table
