"""Files that earlier releases wrote. Never write them again: add a folder for a new format.

A file of counts is also kept in tests/counts.
"""

import json
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import occamlab as ol
from occamlab.cli import app

KEPT = Path(__file__).parent / "format_1"
# The path, words in its text, and one of its values.
RESULTS = [
    ("run", "37,920 samples are missing", ("most_common", 0, "count"), 32_938),
    ("counts.json", "131,040 draws of 6 functions", ("shard",), "1/2"),
    ("audit", "Test error is bounded by about 30%", ("bound", "m"), 48),
    ("training", "16.7% ± 10.8%", ("training", "steps"), 5),
    ("features", "kappa_CKA 0.35", ("features", "regime"), "extended"),
    ("comparison.json", "perceptron has the highest evidence", ("candidates",), 2),
    ("posterior.json", "Training differs from the NTK", ("training", "runs"), 40),
    ("table-3.2.json", "A constant's probability tends to 1.", ("claims", 0, "verdict"), "fails"),
    ("dfcn.json", "metropolis", ("train_indices",), [0, 1, 3]),
    ("complexity.json", "x1 & ~x2", ("dnf", "literals", "cost"), 4),
]


def occamlab(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


@pytest.mark.parametrize(("name", "words", "keys", "value"), RESULTS)
def test_show_opens_a_kept_result(name, words, keys, value):
    assert words in occamlab("show", KEPT / name)
    assert reduce(getitem, keys, json.loads(occamlab("show", KEPT / name, "--json"))) == value


def test_a_kept_run_loads_and_merges(tmp_path):
    counts = ol.load(KEPT / "run")
    assert counts.most_common(2) == [("0000", 32_938), ("0111", 32_519)]
    assert np.array_equal(np.load(KEPT / "run/inputs.npy"), ol.data.hypercube(2))
    occamlab("merge", KEPT / "run", "--out", tmp_path)
    assert ol.load(tmp_path) == counts


def test_a_kept_file_is_in_the_order_that_reading_from_disk_needs():
    from occamlab.counts.storage.store import CountsFile

    blocks = CountsFile(KEPT / "run/counts.parquet").blocks(50)
    assert sum(block.counts.sum() for block in blocks) == 65_520


def test_kept_weights_have_their_test_error(tmp_path):
    folder = KEPT / "training"
    options = ["--model", "perceptron", "--checkpoint", folder, "--out", tmp_path, "--json"]
    summary = json.loads(occamlab("features", folder / "table.csv", "--target", "big", *options))
    assert summary["features"]["test_error"] == pytest.approx(2 / 12)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace('"format": 1', '"format": 99'), "Upgrade"),
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"tone"', '"hue"'), "damaged"),
        (lambda text: "[" * 100_000, "damaged"),
        (lambda text: "", "damaged"),
    ],
)
def test_a_spoilt_summary_is_refused(tmp_path, spoil, cause):
    (tmp_path / "summary.json").write_text(spoil((KEPT / "audit/summary.json").read_text()))
    with pytest.raises(ol.InputError, match=cause):
        occamlab("show", tmp_path)


def test_a_folder_shows_each_result_and_skips_other_files(tmp_path):
    (tmp_path / "mine.json").write_text("[1]")
    with pytest.raises(ol.InputError, match="no results"):
        occamlab("show", tmp_path)
    shutil.copy(KEPT / "posterior.json", tmp_path)
    claims = (KEPT / "table-3.2.json").read_text().replace("A constant", r"\u001b[2J[bold]")
    (tmp_path / "table.json").write_text(claims)
    text = occamlab("show", tmp_path)
    assert "Training differs" in text
    assert r"\x1b[2J[bold]" in text
    with pytest.raises(ol.InputError, match="several results"):
        occamlab("show", tmp_path, "--json")


def test_a_kept_run_on_a_table_that_is_now_read_otherwise_extends(tmp_path):
    folder = shutil.copytree(KEPT / "dated/prior", tmp_path / "prior")
    options = "--model", "perceptron", "--m", "6", "--out", folder
    occamlab("prior", KEPT / "dated/table.csv", "--samples", "2000", *options)
    assert ol.load(folder).total == 2000


def test_a_run_keeps_the_heads_and_path_that_it_began_with(tmp_path):
    job = "perceptron", ol.data.hypercube(2)
    ol.sample_prior(*job, 100, heads=1, path="batched", folder=tmp_path)
    assert ol.sample_prior(*job, 200, folder=tmp_path) == ol.sample_prior(
        *job, 200, heads=1, path="batched"
    )
