import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import occamlab as ol


@pytest.fixture(scope="module")
def folder(classifier, tmp_path_factory):
    return classifier.save(tmp_path_factory.mktemp("run")).parent


def test_the_users_cells_stay_as_typed_and_never_run(run, folder, classifier, homes):
    ids = ["007", "12345678901234567890", "-3.5", "=1+1", "@SUM(A1)", "-2+3", "a\nb, c"]
    new = homes[:7].assign(**{"=id": ids, "prediction": "mine", "town": "Leeds"})
    new.to_csv("new.csv", index=False)
    status, out, err = run(f"occamlab predict {folder} new.csv")
    rows = pd.read_csv(io.StringIO(out), dtype=str)
    assert status == 0
    assert rows["'=id"].tolist() == [*ids[:3], "'=1+1", "'@SUM(A1)", "'-2+3", ids[6]]
    assert rows["zone"].tolist() == new["zone"].tolist()
    assert set(rows["input_prediction"]) == {"mine"}
    assert rows["prediction"].tolist() == classifier.predict(new).tolist()
    chances = [[float(cell) for cell in row[-2:]] for row in [*csv.reader(io.StringIO(out))][1:]]
    assert np.array_equal(chances, classifier.predict_proba(new))
    assert "7 cells as zeros, for a category not seen in training, in 'town'" in err


def test_only_earlier_predictions_are_replaced_and_only_by_whole_ones(run, folder, homes):
    homes.to_csv("new.csv", index=False)
    homes.drop(columns="area").to_csv("bad.csv", index=False)
    Path("mine.csv").write_text("id,prediction\n1,dear\n")
    for _ in range(2):
        assert run(f"occamlab predict {folder} new.csv --out out.csv")[:2] == (0, "")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for words, cause in [
        ("new.csv --out mine.csv", "no earlier predictions"),
        ("out.csv --out out.csv", "the data itself"),
        ("new.csv --out out.xlsx", "written as CSV"),
        ("bad.csv --out out.csv", "'area'"),
        ("new.csv --coverage 0.5", "for a regression"),
    ]:
        status, out, err = run(f"occamlab predict {folder} {words}")
        assert (status, out) == (2, "")
        assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_several_targets_have_their_intervals(run, homes):
    data = ol.data.load(homes.assign(debt=-homes["price"]), target=["price", "debt"])
    (result := ol.train("perceptron", data, steps=10)).save("run")
    homes.assign(id=2**60 + np.arange(200)).to_parquet("new.parquet")
    for _ in range(2):
        assert run("occamlab predict run new.parquet --coverage 0.5 --out out.csv")[0] == 0
    rows, ends = pd.read_csv("out.csv"), ["prediction_debt_low", "prediction_debt_high"]
    assert rows["id"].tolist() == [2**60 + row for row in range(200)]
    np.testing.assert_allclose(rows["prediction_debt"], result.predict(homes)[:, 1])
    np.testing.assert_allclose(rows[ends], result.predict_interval(homes, 0.5)[:, 1])
