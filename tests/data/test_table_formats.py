"""Every format gives what the same table gives as a CSV file."""

import io
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import xlwt
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P
from PIL import Image
from scipy import sparse

import occamlab as ol
from occamlab import InputError
from occamlab.data import load, read_image_folder
from tests.data.test_table_files import CSV, FRAME, assert_is_the_table

ROWS = FRAME.to_numpy().tolist()
ARFF = """% A survey, with commas
@RELATION 'a survey'

@ATTRIBUTE size NUMERIC
@attribute\t'age'\tinteger
@attribute city {Zürich,'Oslo, NO'}
@attribute label {good, bad}

@DATA
"""
TEXTS = {
    "dense.arff": ARFF + "".join(f"{a},{b},'{c}',{d}\n" for a, b, c, d in ROWS),
    "sparse.arff": ARFF
    + "".join(
        f"{{0 {a}, 1 {b}" + f", 2 '{c}'" * (c != "Zürich") + ", 3 bad" * (d == "bad") + "}\n"
        for a, b, c, d in ROWS
    ),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "lines.json": FRAME.to_json(orient="records", lines=True),
    "lines.txt": FRAME.to_json(orient="records", lines=True),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "named rows.json": FRAME.rename(index="r{}".format).to_json(orient="index"),
    "wrapped.json": json.dumps({"version": 1, "rows": FRAME.to_dict("records")}),
    **{f"{o}.json": FRAME.to_json(orient=o) for o in ("records", "columns", "index", "split")},
    "really text.xls": CSV,
}


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n\r\n")])
def test_text_formats(write, name, encoding, newline):
    assert_is_the_table(load(write(TEXTS[name].replace("\n", newline), name, encoding)))


def test_arff_declares_the_label_categories_and_dates(write):
    head = '@relation r\n@attribute day date "dd/MM/yyyy"\n@attribute k {1,2}\n@attribute z {a,b}\n'
    data = load(write(f"{head}@data\n03/01/2024,1,a\n01/02/2024,2,b\n?,1,?\n", "t.arff"))
    assert (data.target, data.y.tolist(), data.feature_names[-2:]) == ("z", [0, 1], ("k=1", "k=2"))
    assert data.x[:, 0].tolist() == [-1, 1]
    with pytest.raises(InputError, match="line 6"):
        load(write(f"{head}@data\n03/01/2024,3,a\n", "t.arff"))


@pytest.mark.parametrize("name", ["t.libsvm", "a1a", "t.txt"])
def test_libsvm(write, name):
    data = load(write("# made up\n+1 1:2 3:4\n-1 1:4\n+1 3:4 # last\n-1 1:2\n", name))
    assert (data.feature_names, data.classes) == (("feature 1", "feature 3"), ("-1", "1"))
    np.testing.assert_allclose(data.x, [[0, 1], [2**0.5, -1], [-(2**0.5), 1], [0, -1]], 1e-6)
    assert data.split(test=write("-1 1:2\n", "test.svm")).test.x.tolist() == [[0, -1]]


def save_workbook(path, rows, merged=()):
    """`merged` has (top, bottom, left, right) for each range, counted from 0."""
    covered = {(r, c) for a, b, p, q in merged for r in range(a, b + 1) for c in range(p, q + 1)}
    cells = {(r, c): value for r, row in enumerate(rows) for c, value in enumerate(row)}
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for a, b, p, q in merged:
            book.active.merge_cells(None, a + 1, p + 1, b + 1, q + 1)
    elif path.suffix == ".xls":
        sheet = (book := xlwt.Workbook()).add_sheet("one")
        for place in cells.keys() - covered:
            sheet.write(*place, cells[place])
        for a, b, p, q in merged:
            sheet.write_merge(a, b, p, q, cells[a, p])
    else:
        (book := OpenDocumentSpreadsheet()).spreadsheet.addElement(sheet := Table(name="one"))
        spans = {
            (a, p): {"numberrowsspanned": b - a + 1, "numbercolumnsspanned": q - p + 1}
            for a, b, p, q in merged
        }
        for (r, c), value in cells.items():
            if c == 0:
                sheet.addElement(row := TableRow())
            is_text = isinstance(value, str)
            kind = {"valuetype": "string"} if is_text else {"valuetype": "float", "value": value}
            cell = TableCell(**kind, **spans.get((r, c), {}))
            cell.addElement(P(text=str(value)))
            row.addElement(CoveredTableCell() if (r, c) in covered - spans.keys() else cell)
    book.save(str(path))
    return path


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_workbooks_and_their_merged_cells(tmp_path, suffix):
    rows = [["Survey", "", "", ""], list(FRAME), *ROWS]
    merged = [(0, 0, 0, 3), (4, 5, 2, 2), (7, 8, 2, 2)]
    assert_is_the_table(load(save_workbook(tmp_path / f"t.{suffix}", rows, merged)))


def test_a_workbook_keeps_its_numbers_apart_from_text_in_another_convention(tmp_path):
    rows = [["a", "b", "c", "y"], [1.125, "1.125", "0,5", "u"], [3, "3", "1,5", "v"]]
    data = load(save_workbook(tmp_path / "t.xlsx", rows))
    assert data.x.tolist() == [[-1, 1, -1], [1, -1, 1]]


def test_a_formula_without_a_value_is_not_taken_for_a_gap(tmp_path):
    rows = [["a", "y"], [1, "u"], ["=A2*2", "v"]]
    with pytest.raises(InputError, match=r"Cell A3 of t\.xlsx is a formula"):
        load(save_workbook(tmp_path / "t.xlsx", rows))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, pa.RecordBatch.from_pandas])
def test_polars_and_arrow(convert):
    assert_is_the_table(load(convert(FRAME)))
    assert_is_the_table(load(convert(FRAME.astype({"city": "category"}))))
    assert_is_the_table(load((convert(FRAME), convert(FRAME)["label"])))
    test = load(FRAME).split(test=convert(FRAME)).test
    np.testing.assert_allclose(test.x, load(FRAME).x, atol=1e-6)
    texts = convert(FRAME)["city"]
    assert load((texts, FRAME["label"])).texts.tolist() == FRAME["city"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_matrix,
        sparse.coo_array,
        lambda x: torch.tensor(x).to_sparse(),
        lambda x: pd.DataFrame(x).astype({1: bool}),
        pl.DataFrame,
        lambda x: pa.table(pd.DataFrame(x)),
    ],
)
def test_functions_of_rows_take_sparse_matrices_and_tables(convert):
    x = np.array([[0.5, 0], [0, 1], [2, 1]])
    model = "mlp:depth=1,width=8"
    assert np.array_equal(
        ol.kernels.nngp(model, convert(x)).matrix, ol.kernels.nngp(model, x).matrix
    )
    assert ol.sample_prior(model, convert(x), 50) == ol.sample_prior(model, x, 50)


def save_hugging_face(path, features, **columns):
    """As the `datasets` library writes Parquet."""
    path.parent.mkdir(exist_ok=True)
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns).replace_schema_metadata(about), path)
    return path


MOOD = {"mood": {"names": ["sad", "glad"], "_type": "ClassLabel"}}


def test_hugging_face_names_unlabelled_rows_and_embeddings(tmp_path):
    vectors = [[0.0, 4.0], [9.0, 9.0], [2.0, 2.0]]
    path = tmp_path / "t.parquet"
    data = load(
        save_hugging_face(path, MOOD, e=vectors, mood=[1, -1, 0], __index_level_0__=[5, 1, 3])
    )
    assert (data.classes, data.y.tolist()) == (("sad", "glad"), [1, 0])
    assert (data.feature_names, data.x.tolist()) == (("e[0]", "e[1]"), [[-1, 1], [1, -1]])
    assert "Dropped 1 row with no label." in data.notes


def test_a_folder_of_parts_is_tested_on_its_first_labelled_split(tmp_path):
    parts = {
        "train-00000-of-00002": ([1.0, 3.0, 9.0], [0, 1, -1]),
        "train-00001-of-00002": ([1.0, 3.0], [0, 1]),
        "test-00000-of-00001": ([7.0], [-1]),
        "validation-00000-of-00001": ([5.0], [1]),
    }
    for name, (size, mood) in parts.items():
        save_hugging_face(tmp_path / "data" / f"{name}.parquet", MOOD, size=size, mood=mood)
    train, test = load(tmp_path).split()
    assert (sorted(train.x[:, 0]), test.x.tolist(), test.y.tolist()) == ([-1, -1, 1, 1], [[3]], [1])
    save_hugging_face(tmp_path / "other" / "train.parquet", MOOD, size=[1.0], mood=[0])
    with pytest.raises(InputError, match="several data sets"):
        load(tmp_path)


def test_parts_with_other_columns(tmp_path):
    FRAME.to_parquet(tmp_path / "train.parquet")
    FRAME.drop(columns="label").to_parquet(tmp_path / "test.parquet")
    assert list(map(len, load(tmp_path).split())) == [10, 2]
    FRAME.assign(extra=1).to_parquet(tmp_path / "train-2.parquet")
    with pytest.raises(InputError, match="same columns"):
        load(tmp_path)


def test_text_merged_sideways(tmp_path):
    rows = [["p", "q", "y"], ["a", "b", "u"], ["c", "", "v"], ["a", "b", "u"], ["c", "c", "v"]]
    data = load(save_workbook(tmp_path / "t.xlsx", rows, [(2, 2, 0, 1)]))
    assert data.feature_names == ("p=a", "p=c", "q=b", "q=c")


def test_a_folder_partitioned_by_a_column(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["label"])
    assert np.bincount(load(tmp_path).y).tolist() == [6, 6]


def encoded_image(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "png", **options)
    return file.getvalue()


def test_hugging_face_images(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(4, 5, 6, 3), dtype=np.uint8)
    images = [{"bytes": encoded_image(image), "path": "a.png"} for image in pixels]
    data = load(save_hugging_face(tmp_path / "t.parquet", MOOD, image=images, mood=[0, 1, -1, 1]))
    assert (data.image_shape, data.classes) == ((3, 5, 6), ("sad", "glad"))
    np.testing.assert_allclose(data.x, pixels[[0, 1, 3]].transpose(0, 3, 1, 2) / 255, 1e-6)


def test_photographs_are_upright(write, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    (exif := Image.Exif())[0x0112] = 6  # to be turned clockwise
    for part in ("train", "val"):
        write(encoded_image(pixels), f"{part}/a/1.png")
        write(encoded_image(np.rot90(pixels), exif=exif), f"{part}/b/1.png")
    x, _ = read_image_folder(tmp_path, size=8)[0].take(np.arange(2))
    assert np.array_equal(x[0], x[1])
