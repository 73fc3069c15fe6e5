"""Which column is the label, and what becomes of the others."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from occamlab import InputError
from occamlab.data import load
from occamlab.data.readers import cells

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
        ("code", [f"K{i}" for i in range(ROWS)], "identifiers (no value or word is common)"),
        ("region", ["north"], "constant"),
        ("tenth", [0.1], "constant"),
        ("blank", [None], "empty"),
        ("photo", [b"\xff\xd8", b"\xff\xd9"], "binary data or objects"),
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
        (["EU", "APAC", "NA"], ["APAC", "EU", "NA"]),
        (["EU", "OK", "NA"], ["EU", "NA", "OK"]),
        (["yes", "no", "NA"], ["no", "yes", "(missing)"]),
        (["It was cold.", "Nobody came here."], ["It was cold.", "Nobody came here."]),
        (["950", "1.2K", "3.4K", "15K"], ["1.2K", "15K", "3.4K", "950"]),
        (["None", "5mg", "10mg", "20mg"], ["10mg", "20mg", "5mg", "None"]),
        (["2006-07", "2007-08", "2012-13"], ["2006-07", "2007-08", "2012-13"]),
        (["08:00-12:00", "12:00-16:00"], ["08:00-12:00", "12:00-16:00"]),
        (["1.2.3", "1.2.10", "May"], ["1.2.10", "1.2.3", "May"]),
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


def standardized(values):
    values = np.resize(np.asarray(values, float), ROWS)
    return (values - values.mean()) / values.std()


def column(data, name):
    return data.x[:, data.feature_names.index(name)]


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sales_per_day", np.linspace(20_000, 60_000, ROWS)),
        ("order_date", [45296, 45300]),
        ("dose", range(ROWS)),
        ("store_id", [1, 2, 7]),
        ("row", range(30)),
        ("index", np.random.default_rng(0).permutation(5000)[:ROWS]),
        ("number", np.random.default_rng(0).permutation(300)[:ROWS]),
        ("src.bytes", [10, 700, 33]),
    ],
)
def test_a_first_column_of_measurements_is_a_feature(write, saved, name, values):
    frame = table(**{name: values})[[name, "size", "label"]]
    data = load(write(frame.to_csv(index=False)) if saved else frame)
    np.testing.assert_allclose(column(data, name), standardized(values), atol=1e-6)


@pytest.mark.parametrize("rising", [True, False])
def test_serial_numbers_without_a_header_are_left_out(write, rising):
    serials = 1_000_000 + np.random.default_rng(0).integers(1, 5000, ROWS).cumsum()
    frame = table(serial=serials[:: 1 if rising else -1])[["serial", "size", "label"]]
    data = load(write(frame.to_csv(index=False, header=False)))
    assert data.feature_names == ("column 2",)
    assert "Left out as identifiers: 'column 1'." in data.notes


DAYS = pd.to_datetime(["2023-12-31", "2024-01-02", "2024-03-13", "2024-07-04"])


@pytest.mark.parametrize(
    "values",
    [
        list(DAYS),
        list(DAYS.date),
        list(DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        *(DAYS.strftime(form) for form in ("%F", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y")),
        ["31 December 2023", "2024-01-02T01:00+01:00", "3/13/2024 12:00 AM", "Jul 4, 2024"],
    ],
)
def test_dates_become_a_time_and_places_in_the_year_and_week(values):
    data = load(table(when=values))
    expected = {
        "when": [0, 2, 73, 186],
        "when (week, sin)": np.sin(2 * np.pi * (DAYS.day_of_week - 3) / 7),  # from a Thursday
        "when (year, cos)": np.cos(2 * np.pi * (DAYS.day_of_year - 1) / 366),
    }
    for name, numbers in expected.items():
        np.testing.assert_allclose(column(data, name), standardized(numbers), atol=0.02)
    assert "when (day, sin)" not in data.feature_names


@pytest.mark.parametrize(
    "values",
    [
        ["1:00", "06:30", "23:00:00"],
        ["1:00 am", "6:30 AM", "11:00 PM"],
        [datetime.time(1), datetime.time(6, 30), datetime.time(23)],
        list(pd.to_timedelta([1, 6.5, 23], "h")),
    ],
)
def test_times_of_day(values):
    data, hours = load(table(at=values)), np.array([1, 6.5, 23])
    assert data.feature_names == ("size", "at", "at (day, sin)", "at (day, cos)")
    np.testing.assert_allclose(column(data, "at"), standardized(hours), atol=1e-6)
    expected = standardized(np.cos(2 * np.pi * hours / 24))
    np.testing.assert_allclose(column(data, "at (day, cos)"), expected, atol=1e-6)


def test_short_years_zones_and_words_among_dates():
    data = load(table(born=["5/17/55", "5/17/70", "5/17/99", "5/17/05", "5/17/21", "never"]))
    assert np.argsort(column(data, "born")[:5]).tolist() == [0, 1, 2, 3, 4]
    assert np.sign(column(data, "born (no date)")[:6]).tolist() == [-1, -1, -1, -1, -1, 1]
    data = load(table(at=["2020-01-05 10:00 EST", "2020-01-05 11:00 EST"]))
    assert column(data, "at")[:2].tolist() == [-1, 1]


def test_a_new_row_is_read_alike_whatever_stands_beside_it():
    encoding = load(table(c=["None", "5", "high"], day=["13/01/2020", "01/02/2020"])).encoding
    new = pd.DataFrame({"size": 0, "c": ["None", "5"], "day": ["03/04/2020", "never"]})
    assert np.array_equal(
        encoding.apply(new), np.r_[encoding.apply(new[:1]), encoding.apply(new[1:])]
    )
    assert encoding.apply(new)[0, encoding.feature_names.index("c=None")] == 1
    with pytest.raises(InputError, match="day and month in another order"):
        encoding.apply(new.assign(day="04/25/2020"))


def test_dates_that_fit_both_orders_are_named():
    data = load(table(when=["01/02/2024", "02/01/2024"]))
    assert "The dates in 'when' fit both orders, and were read as month/day." in data.notes
    assert column(data, "when")[:2].tolist() == [-1, 1]


@pytest.mark.parametrize(
    "values",
    [
        ["12 kg", "1.5 kg", "1,200.5 kg"],
        ["12kg", "1,5kg", "1200,5"],
        ["12 °C", "1.5 °C", "1200.5 °C"],
        ["12 s", "1.5 s", "1200.5 s"],
        ["12 sq ft", "1.5 sq ft", "1200.5 sq ft"],
        ["12 m²", "1.5 m²", "1200.5 m²"],
        ["12 km/h", "1.5 km/h", "1200.5 km/h"],
        ["12 years", "1.5 year", "1200.5 years"],
    ],
)
def test_numbers_with_one_unit(values):
    data = load(table(c=values))
    np.testing.assert_allclose(column(data, "c"), standardized([12, 1.5, 1200.5]), atol=1e-6)


def test_another_unit_is_not_read_as_the_usual_one():
    with pytest.raises(InputError, match="row 59 of DataFrame, holds '900 g'"):
        load(table(c=[*(f"{mass} kg" for mass in range(59)), "900 g"]))


@pytest.mark.parametrize(
    "form", [list, np.array, lambda row: np.array([row]), str, lambda row: str(np.array(row))]
)
def test_lists_of_numbers(form):
    rows = np.random.default_rng(0).normal(size=(ROWS, 3)).round(3)
    data = load(table().assign(c=[form(row) for row in rows.tolist()]))
    assert data.feature_names == ("size", "c[0]", "c[1]", "c[2]")
    np.testing.assert_allclose(data.x[:, 1:], (rows - rows.mean(0)) / rows.std(0), atol=1e-6)


def test_ragged_lists_records_and_tags():
    frame = table().assign(
        c=[[1, 5], [2], [4, 7]] * 20, r=[{"a": 1}, {"a": 3}] * 30, t=[["x", "y"], ["x"]] * 30
    )
    data = load(frame)
    assert data.feature_names[1:] == ("c[0]", "c[1]", "c (length)", "r.a", "t=x", "t=x y")
    np.testing.assert_allclose(column(data, "c[1]"), standardized([5, 6, 7]), atol=1e-6)


def test_text_with_many_values_gives_its_common_words():
    names = [f"Smith{i:03}x, {['Mr.', 'Mrs.', 'Miss'][i % 3]} Lee" for i in range(ROWS)]
    data = load(table(name=names, cabin=[f"{'AB'[i % 2]}{i}" if i else None for i in range(ROWS)]))
    assert data.feature_names[1:4] == ("name has mr", "name has mrs", "name has miss")
    assert data.x[:, 1:4].tolist() == np.tile(np.eye(3), (20, 1)).tolist()
    assert data.feature_names[4:] == ("cabin has b", "cabin has a", "cabin has (missing)")
    assert data.x[:3, 4:].tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_a_sparse_column():
    data = load(table().assign(c=pd.arrays.SparseArray([0, 1.5] * 30)))
    assert column(data, "c")[:2].tolist() == [-1, 1]


def test_a_tick_or_nothing_is_a_feature():
    assert column(load(table(member=[1, None])), "member")[:2].tolist() == [1, 0]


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
        (["None", "5mg", "10mg"], ("10mg", "5mg", "None"), 60),
        (["yes", "no", "NA"], ("no", "yes"), 40),
        (["TRUE", "FALSE", "NA"], ("FALSE", "TRUE"), 40),
        ([0.0, 1.0, np.nan], ("0", "1"), 40),
    ],
)
def test_labels(labels, classes, rows):
    data = load(table(label=labels))
    assert (data.classes, len(data), len(data.x)) == (classes, rows, rows)


def test_doubtful_labels_are_stated():
    assert "Dropped 20 rows with no label." in load(table(label=["y", "n", "NA"])).notes
    assert "Kept 'NA' as a class, not as a missing label." in load(table(label=["EU", "NA"])).notes
    notes = " ".join(load(table(label=["yes", "Yes.", "no"], c=["red", "RED"])).notes)
    assert "separate classes: 'Yes.', 'yes'" in notes
    assert "look alike are kept apart in: 'c'" in notes


def test_choosing_the_label():
    assert load(table(sex=["f", "m"])).target == "label"
    assert load(table(label=None, sex=["f", "m"])).target == "sex"
    assert load(table(x=np.linspace(0, 1, ROWS), y=np.linspace(1, 2, ROWS))).target == "label"
    assert load(table(Sex=["f", "m"]), target="sex").target == "Sex"


@pytest.mark.parametrize(
    ("frame", "target", "cause"),
    [
        (table(target=[0, 1, 1]), None, "--target .target= in Python.*: 'label', 'target'"),
        (
            table(label=None, b=np.linspace(0, 1, ROWS)),
            None,
            "Which column .* Columns: 'size', 'b'",
        ),
        (table(), "lable", "Did you mean 'label'"),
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


@pytest.mark.slow
def test_many_categories_take_little_room_and_stay_apart():
    towns = np.random.default_rng(0).integers(900, size=40_000)
    data = load(pd.DataFrame({"town": [f"t{town}" for town in towns], "label": towns % 2}))
    assert data.x.shape == (40_000, 32)
    codes = np.unique(data.x, axis=0)
    assert len(codes) == len(np.unique(np.c_[towns, data.x], axis=0)) == 900
    # As for one-hot rows: length 1, and products of 0, here give or take 1 / sqrt(32).
    products = codes @ codes.T
    np.testing.assert_allclose(products.diagonal(), 1, rtol=1e-5)
    assert products[np.triu_indices(900, 1)].std() == pytest.approx(32**-0.5, rel=0.05)


def test_limit_on_encoded_values():
    towns = [f"t{row % 1000}" for row in range(2000)]
    encoding = load((pd.DataFrame({"town": towns}), [0, 1] * 1000)).encoding
    with pytest.raises(InputError, match=r"With 1,000 inputs after encoding.* 500,001,000 numbers"):
        encoding.apply(pd.DataFrame({"town": ["t0"] * 500_001}))


def test_a_frame_paired_with_a_series():
    frame = table()
    assert load((frame, frame["label"])).feature_names == ("size",)
    assert frame.equals(table())
    coded = table(label=[0, 1]).astype({"label": "category"}).set_axis([1, 0], axis=1)
    assert load((coded, coded[0])).feature_names == ("1",)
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
