"""One small table, saved in many ways, gives the same numbers or a message that says why not."""

import bz2
import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from occamlab import InputError
from occamlab.data import limits, load

SIZES = [1.5, -2.25, 1234.5, 7.0, 0.125, 40.0, 3.5, 9.75, 12.0, 6.5, 8.0, 2.5]
FRAME = pd.DataFrame(
    {
        "size": SIZES,
        "age": [30, 41, 27, 55, 38, 62, 19, 44, 50, 33, 29, 47],
        "city": ["Zürich", "Oslo, NO", "Zürich"] * 4,
        "label": ["good", "bad"] * 6,
    }
)
CSV = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
TSV = FRAME.to_csv(index=False, sep="\t")


def assert_is_the_table(data):
    numbers = FRAME[["size", "age"]]
    assert data.feature_names == ("size", "age", "city=Oslo, NO", "city=Zürich")
    np.testing.assert_allclose(
        data.x[:, :2], (numbers - numbers.mean()) / numbers.std(ddof=0), 1e-6
    )
    assert data.x[:, 2:].tolist() == [[0, 1], [1, 0], [0, 1]] * 4
    assert (data.classes, data.y.tolist()) == (("bad", "good"), [1, 0] * 6)
    assert (data.x.dtype, data.y.dtype, data.kind) == (np.float32, np.int64, "table")


SPELLINGS = {
    "plain": CSV,
    "european": EUROPEAN,
    "european thousands": EUROPEAN.replace("1234,5", "1.234,5"),
    "spaced thousands": EUROPEAN.replace("1234,5", "1\xa0234,5"),
    "english thousands": CSV.replace("1234.5", '"1,234.5"'),
    "currency": CSV.replace("1234.5", "$1234.50"),
    "unicode minus": CSV.replace("-2.25", "\u22122.25"),
    "accounting minus": CSV.replace("-2.25", "(2.25)"),
    "full-width digits": CSV.replace("7.0", "\uff17\uff0e\uff10"),
    "tabs": TSV,
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "padded": EUROPEAN.replace(";", " ; "),
    "excel hint": "sep=;\r\n" + EUROPEAN,
    "old mac lines": CSV.replace("\n", "\r"),
    "no final newline": CSV.rstrip(),
    "title": "Survey, 2024\nby the harbour office\n\n" + CSV,
    "padded title": "Survey,,,\nExported,yesterday,,\n,,,\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,,\n"),
    "trailing commas": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "footnote": CSV + "\nSource: the office\n",
    "code fence": f"```csv\n{CSV}```\n",
    "total": CSV + "Total,475,,\n",
    "comment": CSV.replace("7.0", "# checked\n7.0"),
    "units": f"{HEADER}\nmm,years,,\n{BODY}",
    "one unit": f"{HEADER}\nmm,,,\n{BODY}",
    "title as wide as the table": "Sizes, ages, cities, labels\n\n" + CSV,
    "header again": CSV.replace("7.0", HEADER + "\n7.0"),
    "pandas index": FRAME.to_csv(),
    "r row names": FRAME.set_axis(range(1, 13)).to_csv(index_label=False),
    "label first": FRAME[["label", "size", "age", "city"]].to_csv(index=False),
    "decomposed accent": CSV.replace("ü", "u\u0308", 1),
    "aligned, then a tab": FRAME.to_csv(index=False, sep="\t", quoting=csv.QUOTE_NONNUMERIC)
    .replace("\t", "   ")
    .replace('   "good', '\t"good')
    .replace('   "bad', '\t"bad'),
    "r table after filtering": FRAME.set_axis(range(1, 25, 2)).to_csv(sep=" ", index_label=False),
    "row numbers with a gap": FRAME.set_axis([*range(1, 7), *range(8, 14)]).to_csv(
        index_label="row.names"
    ),
    "two header rows": ",Measures,,Outcome\n" + CSV,
    "padded with NUL": CSV.replace("good", "good\0", 1),
    "bzip2": bz2.compress(CSV.encode()),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": TSV.encode("utf-16"),
    "utf-16 without bom": TSV.encode("utf-16-le"),
    "windows": EUROPEAN.encode("cp1252"),
    "gzip": gzip.compress(CSV.encode()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_spellings(write, spelling):
    assert_is_the_table(load(write(SPELLINGS[spelling])))


@pytest.mark.parametrize("first", ['"Jaws" is fine', '"It opens a quotation'])
def test_a_tsv_without_quoting_loses_no_row(write, first):
    texts = [first, "plain words", 'and here it ends"', "more words"]
    lines = "".join(f"{text}\t{i % 2}\n" for i, text in enumerate(texts))
    data = load(write("sentence\tlabel\n" + lines, "t.tsv"), text="sentence")
    assert data.texts.tolist() == texts


@pytest.mark.parametrize(
    ("separator", "cell"), [("\t", "{} a, b"), (" ", "{} a, b"), (";", "{} a")]
)
def test_separators_inside_cells(write, separator, cell):
    frame = pd.DataFrame({"c": [cell.format(f"w{i % 2}") for i in range(12)], "y": ["u", "v"] * 6})
    data = load(write(frame.to_csv(index=False, header=False, sep=separator)), target="column 2")
    assert data.feature_names == tuple(f"column 1={name}" for name in frame["c"][:2])


def test_a_code_fence_around_two_columns(write):
    assert len(load(write("```csv\na,label\n" + "1,u\n2,v\n" * 3 + "```\n"))) == 6


def test_one_bad_byte_does_not_garble_the_other_names(write):
    data = load(write(CSV.encode().replace(b"Oslo", b"Osl\xf8", 1)))
    assert "city=Zürich" in data.feature_names
    assert "The file is not UTF-8 in 1 of its characters, read as U+FFFD." in data.notes


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp1252", ["Malmö", "Umeå"]),
        ("cp1252", ["España", "Perú"]),
        ("cp1252", ["5 µm or less", "m²"]),
        ("cp1252", ["hot °C", "more £"]),
        ("mac_roman", ["Köln", "München"]),
        ("cp1250", ["Gdańsk", "Łódź"]),
        ("cp1251", ["Oslo", "Москва"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1254", ["Muğla", "İstanbul"]),
        ("cp1256", ["القاهرة", "دمشق"]),
        ("cp932", ["さいたま", "東京"]),
        ("gbk", ["上海", "北京"]),
        ("cp949", ["부산", "서울"]),
    ],
)
def test_legacy_encodings_give_the_right_names(write, encoding, towns):
    text = FRAME.assign(city=towns * 6).to_csv(index=False)
    assert load(write(text, encoding=encoding)).feature_names[2:] == tuple(
        f"city={town}" for town in towns
    )


LONG = pd.DataFrame(
    {
        "size": np.random.default_rng(0).normal(size=3000).round(3),
        "city": ["Zürich", "Oslo, NO", "Zürich"] * 1000,
        "label": ["good", "bad"] * 1500,
    }
)
LONG_LINES = LONG.to_csv(index=False, lineterminator="\n").splitlines(keepends=True)


@pytest.mark.parametrize(
    "inserted", ["", "\n", ",,\n", "# checked\n", LONG_LINES[0], "size, city, label \n"]
)
@pytest.mark.parametrize("padding", ["", " "])
def test_a_long_file_is_read_as_a_short_one_is(write, inserted, padding):
    lines = ["Survey\n", *LONG_LINES[:1000], inserted, *LONG_LINES[1000:], "Total,,\n"]
    lines[1102] = lines[1102].replace(",", "," + padding, 1)
    assert '"' in lines[1102]
    data, expected = load(write("".join(lines))), load(LONG)
    assert data.feature_names == expected.feature_names
    assert np.array_equal(data.x, expected.x)
    assert np.array_equal(data.y, expected.y)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,Oslo\n", "Line 1001 .* has 2 fields"),
        ("x1,Oslo,bad\n", "line 1001 .* 'x1' among numbers"),
        ('1,Oslo,"bad\n', "unmatched quote after line 1000"),
    ],
)
def test_a_fault_in_the_middle_of_a_long_file_has_its_line(write, line, cause):
    with pytest.raises(InputError, match=cause):
        load(write("".join([*LONG_LINES[:1000], line, *LONG_LINES[1000:]])))


@pytest.mark.parametrize("separator", "\t;")
def test_a_decimal_comma_far_down_settles_other_columns(write, separator):
    rows = [("1,5" if i > 250 else "1", ["900", "1.200"][i % 2], "uv"[i % 2]) for i in range(300)]
    data = load(write("".join(separator.join(row) + "\n" for row in ["aby", *rows])))
    assert data.x[:2, 1].tolist() == [-1, 1]


def test_a_stray_label_is_named_with_its_line(write):
    data = load(write("".join([*LONG_LINES[:1000], "1,Oslo,godo\n", *LONG_LINES[1000:]])))
    assert "Only line 1001 of table.csv has the label 'godo'. Is it a slip?" in data.notes


def test_notes_quote_no_input_cell(write):
    text = CSV.replace("Zürich", "ZÜRICH", 1).replace("1234.5", '"1,234"') + "\nAsk Mr Smith\n"
    notes = " ".join(load(write(text)).split().train.notes)
    assert "look alike" in notes
    assert not any(cell in notes for cell in ("rich", "RICH", "1,234", "Smith"))


def test_parquet_and_frame(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    assert_is_the_table(load(tmp_path / "t.parquet"))
    assert_is_the_table(load(FRAME))
    assert_is_the_table(load(FRAME.astype({"size": ">f8"})))
    assert_is_the_table(load(FRAME.convert_dtypes()))
    assert_is_the_table(load((FRAME.drop(columns="label"), FRAME["label"])))


def test_workbook_with_a_cover_sheet_a_title_and_numbers_as_text(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Survey")
    for row in [["Title"], [], list(FRAME), *FRAME.to_numpy().tolist()]:
        sheet.append([None, *row])
    sheet["B4"] = "1.5"
    book.save(tmp_path / "t.xlsx")
    data = load(tmp_path / "t.xlsx")
    assert_is_the_table(data)
    assert "Read the largest sheet, 'Survey', not 'Sheet'." in data.notes


def test_guesses_about_the_file_are_stated(write):
    notes = load(write("Survey\r\n" + EUROPEAN, encoding="cp1252")).notes
    assert notes[:4] == (
        "The file is not UTF-8, and was read as Windows-1252.",
        "Skipped 1 line above the table.",
        "Took 'label' as the label, because of its name.",
        "Commas in numbers were read as decimal marks.",
    )


@pytest.mark.parametrize("text", [BODY, "a,x,p,yes\nb,y,q,no\na,y,p,no\n" * 4])
def test_without_a_header_no_row_is_lost(write, text):
    data = load(write(text), target="column 4")
    assert len(data) == 12
    assert "No header was found" in data.notes[0]


@pytest.mark.parametrize("header", ["0,1,2,3", "400.5,401.5,site,kind"])
def test_header_of_numbers(write, header):
    assert len(load(write(f"{header}\n{BODY}"), target=header.split(",")[3])) == 12


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b;y\n1,234;0,5;u\n2;1,5;v\n3;1;u\n", [1.234, 2, 3]),
        ("a;b;y\n1.234;0,5;u\n2;1,5;v\n3;1;u\n", [1234, 2, 3]),
        ('a,b,y\n"1,234",0.5,u\n2,1.5,v\n3,1,u\n', [1234, 2, 3]),
        ('a,y\n"1,234",u\n"2,5",v\n3,u\n', [1.234, 2.5, 3]),
        ("a,y\n1.234,u\n2,v\n3,u\n", [1.234, 2, 3]),
    ],
)
def test_other_cells_settle_the_decimal_mark(write, text, expected):
    standardized = (expected - np.mean(expected)) / np.std(expected)
    np.testing.assert_allclose(load(write(text)).x[:, 0], standardized, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        (HEADER + "\n", "header but no rows"),
        ("label\na\nb\n", "only one column"),
        (CSV.replace("7.0,55", "7.0,55,9"), "Line 5 .* has 5 fields, but the table has 4"),
        (CSV.replace("7.0,55", "7.0"), "Line 5 .* has 3 fields"),
        (CSV[:-12], "Line 13 .* may be truncated"),
        (CSV[:-2], "looks truncated: line 13 .* stops at 'ba'"),
        (CSV + '1,2,"Oslo', "truncated or has an unmatched quote after line 13"),
        (CSV.replace("7.0", "-inf"), "'size', line 5 .* infinite"),
        (CSV.replace("7.0", "1e999"), "'size', line 5 .* infinite"),
        (CSV.replace("7.0", "7..0"), "'size', line 5 .* '7..0' among numbers"),
        (CSV.replace("7.0", "7%"), "'7%', in another unit"),
        (CSV.replace("7.0", '"7,5"'), "'7,5', but other cells use the other decimal mark"),
        ('a,y\n5,u\n"1,234",v\n', "line 3 .* could mean 1234 or 1.234"),
        ("a;y\n5;u\n1.234;v\n", "line 3 .* could mean 1.234 or 1234"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + bytes(range(256)), "is not a table"),
        (gzip.compress(CSV.encode())[:-20], "truncated"),
        ((CSV + "1,2,Zü").encode()[:-1], "may be truncated"),
        ("a\n" + "one two three\n" * 9 + "four five\n" * 2, "cut at spaces"),
        (TSV.encode("utf-16")[:-1], "truncated"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_text_files(write, content, cause):
    with pytest.raises(InputError, match=cause):
        load(write(content))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
@pytest.mark.parametrize("share", [0.5, 0.99])
def test_truncated_binary_tables(tmp_path, suffix, share):
    path = tmp_path / f"t.{suffix}"
    (FRAME.to_excel if suffix == "xlsx" else FRAME.to_parquet)(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"t.{suffix} is truncated, damaged or not"):
        load(path)


def test_missing_and_unsupported_files(write, tmp_path):
    write(CSV, "survey.csv")
    with pytest.raises(InputError, match=r"No such file.*Did you mean .*survey\.csv"):
        load(tmp_path / "survy.csv")
    np.save(tmp_path / "x.npy", np.eye(3))
    with pytest.raises(InputError, match=r"x\.npy is .* not a table .CSV"):
        load(tmp_path / "x.npy")
    with pytest.raises(InputError, match="holds no Parquet parts"):
        load(tmp_path)


@pytest.mark.slow
def test_cell_limit(write):
    frame = pd.DataFrame(np.broadcast_to(np.int8(0), (limits.MAX_TABLE_CELLS, 2)), copy=False)
    text = (b"0," * 999 + b"0\n") * (limits.MAX_TABLE_CELLS // 1000 + 1000)
    for source in (write(text), frame):
        with pytest.raises(InputError, match="past the limit of 50,000,000 cells"):
            load(source)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "given", "target", "shape", "class_sizes"),
    [
        ("penguins", "species", "species", (344, 10), [152, 68, 124]),
        ("penguins_raw", "species", "Species", (344, 33), [152, 68, 124]),
        ("titanic", "survived", "survived", (891, 64), [549, 342]),
        ("credit", "default", "default", (1000, 61), [700, 300]),
        ("winequality-red", None, "quality", (1599, 11), [10, 53, 681, 638, 199, 18]),
        ("Raisin_Dataset", None, "Class", (900, 7), [450, 450]),
    ],
)
def test_real_tables(real_data, name, given, target, shape, class_sizes):
    path = real_data / "tables" / f"{name}.csv"
    data = load(path, target=given)
    assert (data.target, data.x.shape, np.bincount(data.y).tolist()) == (target, shape, class_sizes)
    assert {step.column for step in data.split().train.encoding.steps} == {*data.encoding.readings}
    options = {"winequality-red": {"sep": ";"}, "Raisin_Dataset": {"sep": ";", "decimal": ","}}
    numbers = pd.read_csv(path, **options.get(name, {})).select_dtypes("number")
    for column in numbers.columns.difference([target, "Sample Number"]):
        filled = numbers[column].fillna(numbers[column].median())
        expected = (filled - filled.mean()) / filled.std(ddof=0)
        np.testing.assert_allclose(data.x[:, data.feature_names.index(column)], expected, atol=1e-5)
    if given:
        with pytest.raises(InputError, match=f"--target.*Candidates: .*'{target}'"):
            load(path)


def test_a_label_that_was_saved_as_the_index_is_found(tmp_path):
    FRAME.set_index("label").to_parquet(tmp_path / "table.parquet")
    assert_is_the_table(load(tmp_path / "table.parquet"))
    assert load(FRAME.set_index("city"), target="city").target == "city"
