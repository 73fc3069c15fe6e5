import numpy as np
import pandas as pd
import pytest

from occamlab import InputError
from occamlab.data import load
from occamlab.data.encoding.tokens import tokenize

ROWS = 40


def reviews(**columns):
    texts = [
        f"Review {i}: the film was {'good' if i % 2 else 'bad'}, and we all said so"
        + " indeed" * (i % 3)
        for i in range(ROWS)
    ]
    return pd.DataFrame({"review": texts, "label": ["no", "yes"] * (ROWS // 2), **columns})


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Don\u2019t STOP<br /><br />now...", ["don't", "stop", "now", ".", ".", "."]),
        ("Straße cafe\u0301", ["strasse", "café"]),
        ("Отличный фильм", ["отличный", "фильм"]),
        ("फ़िल्म अच्छी है", ["फ़िल्म", "अच्छी", "है"]),
        ("فيلم رائع", ["فيلم", "رائع"]),
        ("映画はgoodです", ["映", "画", "は", "good", "で", "す"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก"]),
        ("ok👍🏽 a<b", ["ok", "👍🏽", "a", "<", "b"]),
    ],
)
def test_any_script_is_split(text, tokens):
    assert tokenize(text) == tokens


def test_the_vocabulary_comes_from_the_training_rows_alone():
    data = load((["a a b", "b c a", "a"], [0, 1, 0]))
    train, test = data.split(test=(["z z z z b", "", "A"], [1, 1, 0]))
    # a is 2 and b is 3; c was seen once, so like z it is the unknown token, 1.
    assert sorted(train.x.tolist()) == [[2, 0, 0], [2, 2, 3], [3, 1, 2]]
    assert test.x.tolist() == [[1, 1, 1], [1, 0, 0], [2, 0, 0]]
    assert train.context == test.context == {"vocabulary_size": 4, "padding_token": 0}


def test_a_random_split_keeps_texts_and_labels_together_and_refits():
    data = load(([f"w{i} w{i}" for i in range(ROWS)], np.arange(ROWS) % 2))
    train, test = data.split(seed=3)
    assert data.context["vocabulary_size"] == ROWS + 2
    assert train.context["vocabulary_size"] == len(train) + 2
    assert (test.x == 1).all()
    assert [int(text.split()[0][1:]) % 2 for text in train.texts] == train.y.tolist()


def test_prose_is_found_and_can_be_declined_or_named():
    table = reviews(stars=[1.5, 4.5] * (ROWS // 2), title=["dull film", "fine"] * (ROWS // 2))
    found = load(table)
    assert (found.kind, found.default_model, found.x.dtype) == ("tokens", "bag", np.int64)
    assert all(part in " ".join(found.notes) for part in ("'stars', 'title'", "--text none"))
    assert list(load(table, text=False).encoding.readings) == ["review", "stars", "title"]
    assert load(table, text="title").x[:2].tolist() == [[2, 3], [4, 0]]
    assert load(table, max_tokens=5).x.shape == (ROWS, 5)


@pytest.mark.parametrize("name", ["notes", "Description", "clinician comment"])
def test_a_column_of_remarks_does_not_displace_the_measurements(name):
    table = reviews(age=np.arange(ROWS) / 3).rename(columns={"review": name})
    data = load(table)
    assert np.array_equal(data.x[:, -1:], load(table.drop(columns=name)).x)
    assert data.x[:, data.feature_names.index(f"{name} has good")].tolist() == data.y.tolist()
    assert data.split(test=table).test.feature_names[-1] == "age"
    assert load(table, text=name).kind == "tokens"
    assert load(table.assign(age=1, id=range(100, 100 + ROWS))).kind == "tokens"


def test_remarks_that_repeat_are_not_too_many_categories():
    remarks = [f"seen again on the ward by the night nurse number {i}" for i in range(1100)] * 3
    table = pd.DataFrame({"age": np.arange(3300) / 7, "visit": remarks, "label": [0, 1] * 1650})
    assert load(table).split().train.feature_names == ("age",)


def test_short_phrases_are_text_only_where_nothing_else_is_usable():
    table = pd.DataFrame({"name": [f"Mr John Smith{i}" for i in range(ROWS)]}).assign(
        label=np.arange(ROWS) % 2
    )
    assert load(table).kind == "tokens"
    assert load(table.assign(age=np.arange(ROWS) / 3)).feature_names == ("age",)
    with pytest.raises(InputError, match="No usable input column"):
        load(table.assign(name=[f"img/a-{i}.png" for i in range(ROWS)]))


def test_a_test_table_is_read_as_the_training_table_was():
    table = reviews(stars=np.arange(ROWS) / 7)
    assert load(table).split(test=table.head(2).assign(review="good")).test.x[0, 1] == 0
    assert load(table, text=False).split(test=table).test.feature_names[-1] == "stars"
    with pytest.raises(InputError, match="no input column 'review'"):
        load(table).split(test=table.drop(columns="review"))


@pytest.mark.slow
def test_real_tables(real_data):
    data = load(real_data / "imdb" / "reviews.csv")
    assert (data.x.shape, data.classes) == ((2000, 128), ("negative", "positive"))
    assert load(real_data / "tables" / "titanic.csv", target="survived").kind == "table"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (reviews(), {"text": "body"}, "no input column 'body'"),
        (reviews(), {"text": "reveiw"}, "Did you mean 'review'"),
        (reviews(), {"text": True}, "column's name or False"),
        (reviews(), {"max_tokens": 0}, "at least 1"),
        ("digits", {"text": "review"}, "text does not apply"),
        ((["a", 3], [0, 1]), {}, "item 1 is of type int"),
        ((["", " "], [0, 1]), {}, "Every text is empty"),
        (({"a": [[1], [2, 3]]}, [0, 1]), {}, "padding=True"),
        (({"a": [1, 2], "b": [1]}, [0, 1]), {}, "one row for each input"),
        (({"a": [1, 2], "labels": [0, 1]}, [0, 1]), {}, "labels are not inputs"),
        (({"a": [1.0, np.nan]}, [0, 1]), {}, r"x\['a'\] holds NaN"),
    ],
)
def test_bad_input(source, options, message):
    with pytest.raises(InputError, match=message):
        load(source, **options)
