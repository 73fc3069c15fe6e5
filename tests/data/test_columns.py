"""Which column is the label, and what becomes of the others."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from occamlab import InputError
from occamlab.data import limits, load
from occamlab.data.tables import cells

ROWS = 60


def table(**columns):
    """A measurement, a label, and the given columns repeated to fill the table."""
    base = {"size": np.random.default_rng(0).normal(size=ROWS), "label": ["a", "b"]}
    return pd.DataFrame(
        {
            name: np.resize(np.array(values, dtype=object), ROWS)
            for name, values in (base | columns).items()
            if values is not None
        }
    ).infer_objects()


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("PassengerId", range(500, 560), "identifiers"),
        ("Sample Number", range(30), "identifiers"),
        ("code", [f"K{i}" for i in range(ROWS)], "identifiers or free text (few values repeat)"),
        ("extra", ["It was cold.", "Nobody came here.", "The nest was empty."], "free text"),
        ("region", ["north"], "constant"),
        ("tenth", [0.1], "constant"),
        ("blank", [None], "empty"),
        ("when", ["01/02/2024", "2024-03-04 10:00", "5 March 2024"], "dates or times"),
        ("when", list(pd.date_range("2024-01-01", periods=3)), "dates or times"),
        ("order_date", [45296, 45300], "dates or times"),
        ("tags", [{"a": 1}, {"b": 2}], "lists or records"),
    ],
)
def test_columns_left_out(name, values, reason):
    data = load(table(**{name: values}))
    assert data.feature_names == ("size",)
    assert f"Left out as {reason}: {name!r}." in data.notes


@pytest.mark.parametrize("name", ["body mass index", "atomic number", "paid", "days"])
def test_measurements_are_not_taken_for_identifiers_or_dates(name):
    assert load(table(**{name: range(30_000, 30_060)})).feature_names == ("size", name)


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        (["none", "None", "some"], ["None", "none", "some"]),
        (["+", "-"], ["+", "-"]),
        (["EU", "NA", ""], ["EU", "NA", "(missing)"]),
        (["YES", "NO", "NA"], ["NO", "YES", "(missing)"]),
        (["K", "Na", "n/a"], ["K", "Na", "(missing)"]),
        (["007", "7", "012"], ["007", "012", "7"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["1", "2", "none"], ["1", "2", "none"]),
        ([True, False], ["False", "True"]),
    ],
)
def test_categories(values, categories):
    data = load(table(c=values))
    assert data.feature_names[1:] == tuple(f"c={name}" for name in categories)
    assert (data.x[:, 1:].sum(axis=1) == 1).all()


def test_a_categorical_dtype_makes_numbers_categories():
    data = load(table(c=[3, 1]).astype({"c": "category"}))
    assert data.feature_names == ("size", "c=1", "c=3")


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "?", "-", "None", "#DIV/0!", None, np.nan])
def test_missing_numbers_take_the_median(marker):
    data = load(table(size=["0", "2", "10", marker]))
    filled = np.array([0, 2, 10, 2])
    np.testing.assert_allclose(data.x[:4, 0], (filled - filled.mean()) / filled.std(), rtol=1e-6)
    assert "Imputed 15 cells with the column's median, in 'size'." in data.notes


@pytest.mark.parametrize("values", [[1e300, 3e300], [1e-300, 3e-300], [1e12, 1e12 + 1]])
def test_scaling_survives_extreme_sizes(values):
    assert load(table(size=values)).x[:2, 0].tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("labels", "classes", "rows"),
    [
        (["10", "9", "-1"], ("-1", "9", "10"), 60),
        (["1.0", "1", "2.000000e+00"], ("1", "2"), 60),
        (["1", "10", "1,000"], ("1", "1,000", "10"), 60),
        (["007", "7"], ("007", "7"), 60),
        (["1.1", "1.10"], ("1.1", "1.10"), 60),
        (["EU", "NA"], ("EU", "NA"), 60),
        (["None", "mild"], ("None", "mild"), 60),
        (["yes", "no", "NA"], ("no", "yes"), 40),
        ([0.0, 1.0, np.nan], ("0", "1"), 40),
    ],
)
def test_labels(labels, classes, rows):
    data = load(table(label=labels))
    assert (data.classes, len(data), len(data.x)) == (classes, rows, rows)


def test_doubtful_labels_are_stated():
    assert (
        "Dropped 20 rows with no label (written 'NA')." in load(table(label=["y", "n", "NA"])).notes
    )
    assert "Kept 'NA' as a class, not as a missing label." in load(table(label=["EU", "NA"])).notes
    notes = " ".join(load(table(label=["yes", "Yes.", "no"], c=["red", "RED"])).notes)
    assert "separate classes: 'Yes.', 'yes'" in notes
    assert "kept apart: 'RED', 'red'" in notes


def test_choosing_the_label():
    assert load(table(sex=["f", "m"])).target == "label"
    assert load(table(label=None, sex=["f", "m"])).target == "sex"
    assert load(table(x=np.linspace(0, 1, ROWS), y=np.linspace(1, 2, ROWS))).target == "label"
    assert load(table(Sex=["f", "m"]), target="sex").target == "Sex"


@pytest.mark.parametrize(
    ("frame", "target", "cause"),
    [
        (table(target=[0, 1, 1]), None, "--target .target= in Python.*: 'label', 'target'"),
        (table(label=None, b=np.linspace(0, 1, ROWS)), None, "No column .* looks like a label"),
        (table(), "lable", "Did you mean 'label'"),
        (table(), "size", "'size' looks continuous"),
        (table(label=range(20, 50)), None, "looks continuous: 30 different numbers from 20 to 49"),
        (table(label=["a"]), None, "only one class, 'a'"),
        (table(label=[None]), None, "no rows with a label"),
        (table(label=[0, 1, np.inf]), None, "infinite"),
        (table(label=[f"n{i}" for i in range(ROWS)]), None, "like an identifier"),
        (table(size=[1.0, np.inf]), None, "'size', row 1 of DataFrame, holds 'inf'"),
        (table(size=[1]), None, "No usable input column.*constant: 'size'"),
        (table()[:0], None, "no rows"),
        (table()[["size", "label", "label"]], "label", "several columns named 'label'"),
    ],
)
def test_bad_tables(frame, target, cause):
    with pytest.raises(InputError, match=cause):
        load(frame, target=target)


def test_one_hot_limits(monkeypatch):
    frame = pd.DataFrame({"town": [f"t{i}" for i in range(1001)] * 4, "label": [0, 1] * 2002})
    with pytest.raises(InputError, match="'town' has 1,001 categories, past the limit of 1,000"):
        load(frame)
    monkeypatch.setattr(limits, "MAX_VALUES", 200)
    with pytest.raises(InputError, match=r"With 4 inputs after encoding.* 240 numbers"):
        load(table(c=["p", "q", "r"]))


def test_a_frame_paired_with_a_series():
    frame = table()
    assert load((frame, frame["label"])).feature_names == ("size",)
    assert frame.equals(table())
    with pytest.raises(InputError, match="different orders"):
        load((frame[["size"]], frame["label"][::-1]))


@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_written_numbers_read_back(cents, marks):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert cells.number(text, marks[1]) == cents / 100


@given(st.lists(st.text('ab1,.;"\n -é#', max_size=12), max_size=8))
def test_any_text_loads_or_is_refused(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(["x,label", *lines]), encoding="utf-8")
    try:
        data = load(path)
    except InputError:
        return
    assert np.isfinite(data.x).all()
