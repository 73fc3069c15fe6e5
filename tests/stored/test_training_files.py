"""Training runs that earlier releases saved. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import occamlab as ol
from occamlab.training.weight_files import read_weights
from occamlab.workflows.restoring import open_checkpoint
from tests.training.test_checkpoints import DATA, SETTINGS, signal_during

KEPT = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("optimizer", ["adam", "modular", "agd"])
def test_a_kept_checkpoint_resumes(optimizer, tmp_path):
    def train(checkpoint):
        return ol.train("perceptron", DATA, optimizer=optimizer, checkpoint=checkpoint, **SETTINGS)

    path = shutil.copy(KEPT / f"checkpoints/{optimizer}.ckpt", tmp_path)
    assert read_weights(path).run.items() >= {"seed": 0, "optimizer": optimizer}.items()
    with signal_during(None) as taken:
        resumed = train(path)
    unbroken = train(None)
    assert taken == [8, 9, 10, 11, 12]
    if optimizer == "modular":  # the first seven steps followed an earlier rule
        first, last = (resumed.history[at]["train_loss"] for at in (0, -1))
        assert abs(last - unbroken.history[-1]["train_loss"]) < (first - last) / 4
    else:
        torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict())
    assert resumed.history[0] == pytest.approx(unbroken.history[0], rel=1e-5)


def test_kept_weights_know_their_run():
    run = read_weights(KEPT / "training").run
    assert (run["seed"], run["optimizer"]) == (0, "modular")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2.*Upgrade"),
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"seed"', '"sown"'), "damaged"),
        (lambda text: "", "damaged"),
    ],
)
def test_weights_beside_a_spoilt_summary_are_refused(tmp_path, spoil, cause):
    shutil.copy(KEPT / "training/weights.pt", tmp_path)
    summary = tmp_path / "summary.json"
    summary.write_text(spoil((KEPT / "training/summary.json").read_text()))
    with pytest.raises(ol.InputError, match=cause):
        read_weights(tmp_path)
    summary.write_text("another program's notes")
    assert read_weights(tmp_path).run == {}


DATED = KEPT / "dated"  # a table with dates, names and copied rows, all now treated otherwise


@pytest.mark.parametrize("file", ["weights.pt", "checkpoint.ckpt"])
def test_kept_weights_get_the_rows_and_columns_of_their_run(file):
    saved = open_checkpoint("perceptron", DATED / "table.csv", DATED / file, test=None, seed=5)
    x, y = map(torch.as_tensor, saved.split.test.take(np.arange(12)))
    loss = torch.nn.functional.cross_entropy(saved.trainee.module(x), y).item()
    assert loss == pytest.approx(0.70888358, rel=1e-5)  # as in its summary
    assert any("test rows repeat training rows" in note for note in saved.split.train.notes)


def test_a_kept_checkpoint_keeps_its_rows_and_columns(tmp_path):
    path = shutil.copy(DATED / "checkpoint.ckpt", tmp_path)
    for _ in range(2):  # the first may write the file again
        result = ol.train("perceptron", DATED / "table.csv", steps=12, checkpoint=path)
        assert result.summary["data"]["input_shape"] == [3]
        assert result.history[0]["test_loss"] == pytest.approx(
            json.loads((DATED / "summary.json").read_text())["history"][0]["test_loss"]
        )
