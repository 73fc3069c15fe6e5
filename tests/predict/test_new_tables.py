"""New rows give the same inputs however they are stored, and however they are cut into parts."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import occamlab as ol
from occamlab.data.encoding.encoding import Filled
from occamlab.data.new_rows.tables import NewTable


@pytest.fixture(scope="module")
def data(homes):
    return ol.data.load(homes.drop(columns="price"))


def in_parts(encoding, source, block=400):
    parts = list(encoding.in_parts(NewTable(source, encoding.readings, block), Filled()))
    assert len(parts) > 3
    return np.concatenate([x for x, _ in parts])


def as_lines(frame):
    """Keys come and go."""
    rows = ({k: v for k, v in row.items() if pd.notna(v)} for row in frame.to_dict("records"))
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


WRITERS = {
    "a.csv": lambda frame: frame.to_csv(index=False).encode(),
    "b.csv": lambda f: f.to_csv(sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "c.txt": lambda frame: frame.to_csv(sep="\t", index=False).encode("utf-16"),
    "d.csv.gz": lambda frame: gzip.compress(frame.to_csv().encode()),
    "e.parquet": lambda frame: frame.to_parquet(),
    "f.jsonl": as_lines,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_in_parts_gives_the_training_inputs(name, homes, data, tmp_path):
    order = np.argsort(homes["sold"].notna().to_numpy(), kind="stable")  # parts with no date
    frame = homes.iloc[order, ::-1].assign(remark='two\nlines, "quoted"\n')
    (path := tmp_path / name).write_bytes(WRITERS[name](frame))
    assert np.array_equal(data.encoding.apply(path), data.x[order])
    assert np.array_equal(in_parts(data.encoding, path), data.x[order])


def test_tables_in_memory(homes, data):
    records = homes.to_dict("records")
    for rows in (homes, pl.from_pandas(homes), records, homes.to_dict("list")):
        assert np.array_equal(in_parts(data.encoding, rows, 4000), data.x)
    for row in (0, int(homes["sold"].isna().argmax())):
        for one in (records[row], homes.iloc[row], homes.iloc[[row]]):
            assert np.array_equal(data.encoding.apply(one), data.x[[row]])
    assert np.array_equal(data.encoding.apply(homes.astype({"zone": int})), data.x)
    assert np.array_equal(data.encoding.apply(homes.replace("York", "YORK.")), data.x)


def test_a_late_row_settles_what_earlier_parts_leave_in_doubt(data, tmp_path):
    lines = ["area;town;zone;sold", *["1.250;Ayr;007;01/02/2021"] * 200]
    (path := tmp_path / "new.csv").write_text("\n".join([*lines, "80,5;Ayr;007;25/02/2021"]))
    row = {"area": 1250, "town": "Ayr", "zone": "007", "sold": "2021-02-01"}
    assert (in_parts(data.encoding, path)[:-1] == data.encoding.apply(row)).all()
    path.write_text("\n".join(lines))
    with pytest.raises(ol.InputError, match=r"'sold'.*day or the month first"):
        data.encoding.apply(path)


def test_rows_with_gaps_stay_and_other_lines_are_named(data, tmp_path):
    rows = ["80,Ayr,007,2021-02-01", ",,,", "", "90,Leeds,,", "area,town,zone,sold", ",New York,,"]
    lines = ["Homes for sale", "area,town,zone,sold", *rows, ",,,", "Source: the agent,,,"]
    (path := tmp_path / "new.csv").write_text("\n".join(lines))
    with pytest.warns(UserWarning, match=r"line 1, 7, 9, 10\."):
        ((x, cells),) = data.encoding.in_parts(NewTable(path, data.encoding.readings), Filled())
    assert cells["town"].to_pylist() == ["Ayr", "", "Leeds", "New York"]
    assert np.array_equal(x[1], x[3])


def test_texts_beside_empty_columns_are_not_taken_for_notes(tmp_path):
    frame = pd.DataFrame({"text": ["a fine film", "too long", "so dull"], "label": "", "by": ""})
    frame.to_csv(tmp_path / "new.csv", index=False, lineterminator="\n\n")
    (part,) = NewTable(tmp_path / "new.csv", ["text"])
    assert part.cells["text"].to_pylist() == frame["text"].tolist()
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    with pytest.raises(ol.InputError, match="could be rows or notes"):
        list(NewTable(tmp_path / "new.xlsx", ["text"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,area\n1,80\n", "no columns 'town', 'zone', 'sold'"),
        ("area,town,zone,sold\n", "has no rows"),
        ("area,town,zone,sold\n" + "80,Ayr,007,\n" * 99 + "80,Ayr\n", "Line 101 .* 2 fields"),
        ("area,town,zone,sold\n" + "80,Ayr,007,\n" * 99 + '80,"Ayr,007,\n', "after line 100"),
        ("area,town,zone,sold\n" + "80,Ayr,007,\n" * 99 + "big,Ayr,007,\n", "line 101.*'big'"),
    ],
    ids=["columns", "empty", "short", "quote", "word"],
)
def test_a_bad_file_is_refused_with_its_line(text, cause, data, tmp_path):
    (path := tmp_path / "new.csv").write_text(text)
    with pytest.raises(ol.InputError, match=cause):
        in_parts(data.encoding, path)


@pytest.fixture(scope="module")
def twins():
    columns = {"t": [0.1, 0.5, 0.9], "T": [280, 300, 310], "lit": [True, False, True]}
    return ol.data.load(pd.DataFrame({**columns, "label": list("aab")}))


def test_a_column_does_not_stand_in_for_one_in_another_case(twins):
    with pytest.raises(ol.InputError, match="no column 'T'"):
        twins.encoding.apply({"t": 0.1, "lit": True})


def test_truth_may_be_a_digit(twins):
    rows = {"t": [0.1, 0.5], "T": [280, 300], "lit": [1, 0]}
    assert np.array_equal(twins.encoding.apply(rows), twins.x[:2])


@pytest.mark.parametrize("cell", ["50%", "0.3K"])
def test_a_factor_that_training_lacked_is_refused(cell, twins):
    with pytest.raises(ol.InputError, match=f"{cell}', in another unit"):
        twins.encoding.apply({"t": cell, "T": 300, "lit": True})


def test_a_blank_line_in_a_lone_column_is_named(tmp_path):
    (path := tmp_path / "new.csv").write_bytes(b"area\r\n80\r\n\r\n90\r\n")
    with pytest.warns(UserWarning, match=r"empty rows: line 3\."):
        (part,) = NewTable(path, ["area"])
    assert part.cells["area"].to_pylist() == ["80", "90"]
