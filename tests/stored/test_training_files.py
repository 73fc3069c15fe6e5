"""Training runs that earlier releases saved. Never write them again."""

import shutil
from pathlib import Path

import pytest
import torch

import occamlab as ol
from occamlab.training.weight_files import SUMMARY_FORMAT, read_weights
from occamlab.workflows import trainer
from tests.training.test_checkpoints import DATA, SETTINGS, signal_during

KEPT = Path(__file__).parent / "format_1"


@pytest.mark.parametrize("optimizer", ["adam", "modular", "agd"])
def test_a_kept_checkpoint_resumes(optimizer, tmp_path):
    def train(checkpoint):
        return ol.train("perceptron", DATA, optimizer=optimizer, checkpoint=checkpoint, **SETTINGS)

    path = shutil.copy(KEPT / f"checkpoints/{optimizer}.ckpt", tmp_path)
    assert read_weights(path).run == {"seed": 0, "optimizer": optimizer}
    with signal_during(None) as taken:
        resumed = train(path)
    unbroken = train(None)
    assert taken == [8, 9, 10, 11, 12]
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict())
    assert resumed.history[0] == pytest.approx(unbroken.history[0], rel=1e-5)


def test_kept_weights_know_their_run():
    assert read_weights(KEPT / "training").run == {"seed": 0, "optimizer": "modular"}
    assert SUMMARY_FORMAT == trainer.FORMAT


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
